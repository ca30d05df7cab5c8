package data

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	systemRole    = "system"
	userRole      = "user"
	assistantRole = "assistant"
	toolRole      = "tool"
)

// roles translates ShareGPT's names too. Any other name is refused, lest an assistant's turn go unsupervised.
var roles = map[string]string{
	systemRole: systemRole, "developer": "developer", userRole: userRole, "human": userRole,
	assistantRole: assistantRole, "gpt": assistantRole, callRole: assistantRole,
	toolRole: toolRole, "observation": toolRole, "function": toolRole, "function_response": toolRole, "ipython": toolRole,
}

// flagNames are what OpenAI, ms-swift, axolotl and LLaMA-Factory call the flag that says whether to train on a turn.
var flagNames = []string{"weight", "loss", "train", "training", "loss_weight"}

type message struct {
	role      string
	texts     []string // the content or its parts; nil for a turn that only calls tools or reasons
	inParts   bool
	reasoning any // nil if there is none
	calls     []any
	rest      object // the keys that are only the template's business
	flag      string // the key that says whether to train on the turn, if any does
	train     bool   // what it says
}

func says(role, text string) message { return message{role: role, texts: []string{text}} }

func (m message) text() string { return strings.Join(m.texts, "") }

func (m message) isExcluded() bool { return m.flag != "" && !m.train }

func readMessage(item any) (m message, err error) {
	turn, err := asFields(item)
	if err != nil {
		return m, err
	}
	roleField, contentField := "role", "content"
	if !turn.has(roleField) && turn.has("from") {
		roleField, contentField = "from", "value"
	}
	role, err := turn.text(roleField)
	if err != nil {
		return m, err
	}
	if m.role = roles[strings.ToLower(role)]; m.role == "" {
		return m, fmt.Errorf("the role %.40q is not one of %q", role, slices.Sorted(maps.Keys(roles)))
	}
	if err := cmp.Or(m.readReasoning(turn), m.readFlag(turn)); err != nil {
		return m, err
	}
	if strings.EqualFold(role, callRole) {
		m.calls, err = readBareCalls(turn, contentField)
	} else if m.calls, err = readCalls(turn); err == nil && (turn.has(contentField) || m.calls == nil && !isSet(m.reasoning)) {
		err = m.readContent(turn, contentField)
	}
	m.rest = turn.unread()
	return m, err
}

func (m *message) readReasoning(turn fields) error {
	for _, name := range []string{"reasoning_content", "thinking", "reasoning"} {
		text, err := turn.optionalText(name)
		switch {
		case err != nil:
			return err
		case turn.has(name) && !isSet(m.reasoning):
			m.reasoning = text
		case text != "" && m.reasoning != text:
			return fmt.Errorf("%s differs from the turn's other reasoning", name)
		}
	}
	return nil
}

func (m *message) readFlag(turn fields) error {
	if name := turn.firstSet("train_detail", "training_detail", "loss_scale"); name != "" {
		return fmt.Errorf("%s is not supported: a turn is trained on wholly, or not at all", name)
	}
	if name := turn.firstSet("images", "image", "videos", "audio"); name != "" {
		return fmt.Errorf("%s is not supported: trainspec trains only on text", name)
	}
	for _, name := range flagNames {
		value := turn.get(name)
		switch on, ok := truth(value); {
		case !isSet(value):
		case !ok:
			return turn.mismatch(name, "0 or 1, or true or false")
		case on && m.role != assistantRole:
			return fmt.Errorf("%s asks to train on a %s turn, which only train_on_inputs does, and to all of them", name, m.role)
		case m.flag != "" && on != m.train:
			return fmt.Errorf("%s and %s disagree", m.flag, name)
		default:
			m.flag, m.train = name, on
		}
	}
	return nil
}

func (m *message) readContent(turn fields, name string) error {
	parts, isList := turn.peek(name).([]any)
	if !isList {
		text, err := turn.text(name)
		m.texts = []string{text}
		return err
	}
	turn.get(name)
	m.texts, m.inParts = make([]string, len(parts)), true
	for i, item := range parts {
		var err error
		if m.texts[i], err = readTextPart(item); err != nil {
			return fmt.Errorf("%s[%d]: %w", name, i, err)
		}
	}
	return nil
}

func readTextPart(item any) (string, error) {
	part, err := asFields(item)
	if err != nil {
		return "", err
	}
	if kind := part.get("type"); kind != "text" && kind != "input_text" && kind != "output_text" {
		return "", part.mismatch("type", `"text", the only kind of part that trainspec trains on`)
	}
	if name := part.firstSet(flagNames...); name != "" {
		return "", fmt.Errorf("%s is not supported on a part: a turn is trained on wholly, or not at all", name)
	}
	if part.has("value") && !part.has("text") {
		return part.text("value")
	}
	return part.text("text")
}
