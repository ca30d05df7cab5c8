package data

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/dataset/jinja"
	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
)

// marker stands in a message, to show where a template puts it. No text holds these two noncharacters.
const marker = "\uFDD0\U0010FFFE"

var jinjaOpener = regexp.MustCompile(`\{[{%#]`)

// chatTemplate renders conversations as transformers' apply_chat_template does.
type chatTemplate struct {
	*jinja.Template
	tok      *tokenizer.Tokenizer
	specials object // the tokens, by name
	kwargs   object // the dataset's chat_template_kwargs
	frame

	// Where rows may hold a thing in either of two forms, a template gets the one that it can print.
	takesParts, needsParts, takesArgumentText, needsContent bool
}

func compileChatTemplate(source string, tok *tokenizer.Tokenizer, kwargs object) (*chatTemplate, error) {
	if !jinjaOpener.MatchString(source) {
		return nil, fmt.Errorf(`chat_template %.40q is not "tokenizer", "chatml", "qwen" or Jinja text`, source)
	}
	compiled, err := jinja.Compile(source)
	if err != nil {
		return nil, fmt.Errorf("the chat template does not parse: %w", err)
	}
	t := &chatTemplate{Template: compiled, tok: tok, kwargs: kwargs}
	for name, token := range tok.SpecialTokens() {
		if t.Mentions(name) {
			t.specials = t.specials.With(name, token)
		}
	}
	t.probeForms()
	t.probeFrame()
	return t, nil
}

// probe gives "" if the template refuses, as it may and still take the rows.
func (t *chatTemplate) probe(generationPrompt bool, messages ...message) string {
	out, _ := t.render(conversation{messages: messages}, generationPrompt)
	return out.Text
}

func (t *chatTemplate) probeForms() {
	prints := func(inParts bool) bool {
		turn := message{role: userRole, texts: []string{marker}, inParts: inParts}
		answer := turn
		answer.role = assistantRole
		return strings.Count(t.probe(false, turn, answer), marker) >= 2 // a list that is printed whole has them escaped
	}
	t.takesParts = true
	t.takesParts = prints(true) && !strings.Contains(t.probe(false, message{role: userRole, texts: []string{"?"}, inParts: true}), `"type"`)
	t.needsParts = t.takesParts && !prints(false)

	const arguments = `{"a": "b"}`
	call := func(arguments any, texts ...string) string {
		function := object{{Key: "name", Value: "f"}, {Key: "arguments", Value: arguments}}
		calls := []any{object{{Key: "id", Value: "123456789"}, {Key: "type", Value: "function"}, {Key: "function", Value: function}}}
		return t.probe(false, says(userRole, "?"), message{role: assistantRole, texts: texts, calls: calls})
	}
	t.takesArgumentText = true
	t.takesArgumentText = strings.Contains(call(arguments, ""), arguments) || strings.Contains(call(arguments), arguments)
	t.needsContent = call(arguments) == ""
}

// turn is a message as the template gets it.
func (t *chatTemplate) turn(m message) object {
	turn := append(make(object, 0, 2+len(m.rest)), ordered.Item{Key: "role", Value: m.role})
	add := func(key string, value any) { turn = append(turn, ordered.Item{Key: key, Value: value}) }
	switch {
	case m.texts == nil && !t.needsContent:
	case t.needsParts || m.inParts && t.takesParts && (m.role == userRole || m.role == assistantRole):
		parts := []any{}
		for _, text := range m.texts {
			parts = append(parts, object{{Key: "type", Value: "text"}, {Key: "text", Value: text}})
		}
		add("content", parts)
	default:
		add("content", m.text())
	}
	if m.reasoning != nil { // transformers gives it under both names
		add("reasoning_content", m.reasoning)
		add("thinking", m.reasoning)
		if t.Mentions("reasoning") && !t.Mentions("reasoning_content") {
			add("reasoning", m.reasoning)
		}
	}
	if m.calls != nil && t.takesArgumentText {
		add("tool_calls", m.calls)
	} else if m.calls != nil {
		add("tool_calls", lists.Map(m.calls, withParsedArguments))
	}
	return append(turn, m.rest...)
}

func (t *chatTemplate) turns(c conversation) []any {
	return lists.Map(c.messages, func(m message) any { return t.turn(m) })
}

func (t *chatTemplate) render(c conversation, generationPrompt bool) (jinja.Output, error) {
	own := object{{Key: "messages", Value: t.turns(c)}, {Key: "add_generation_prompt", Value: generationPrompt}}
	out, err := t.Render(slices.Concat(object{{Key: "tools"}, {Key: "documents"}}, t.specials, t.kwargs, c.allVariables(), own))
	if err != nil {
		return out, fmt.Errorf("the chat template failed: %w", err)
	}
	return out, nil
}
