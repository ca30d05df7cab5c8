package data

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
)

const qwenSystemText = "You are a helpful assistant."

// qwenChat follows Qwen's finetune.py. It tokenises each piece of a turn on its own, and
// supervises every turn's markers and last newline, but only the assistant's text.
func (e textEncoder) qwenChat(row fields) (example, error) {
	var out example
	conv, err := readConversation(row)
	if err != nil {
		return out, err
	}
	messages := conv.messages
	if len(conv.tools)+len(conv.variables)+len(e.spec.ChatTemplateKwargs) > 0 ||
		slices.ContainsFunc(messages, func(m message) bool { return m.calls != nil || isSet(m.reasoning) }) {
		return out, errors.New(`the qwen template takes no tools, tool_calls, reasoning_content or chat_template_kwargs; use "chatml"`)
	}
	system := says(systemRole, qwenSystemText)
	if messages[0].role == systemRole {
		system, messages = messages[0], messages[1:]
	}
	if len(messages) > 0 && messages[0].role == assistantRole {
		messages = messages[1:]
	}
	e.addQwenTurn(&out, system, promptToken)
	kinds := turnKinds(messages, e.spec)
	for i, m := range messages {
		if m.role != userRole && m.role != assistantRole {
			return out, fmt.Errorf("the qwen template takes the roles user and assistant after the system turn, not %q", m.role)
		}
		e.addQwenTurn(&out, m, kinds[i])
		for _, item := range m.rest {
			out.remarks = append(out.remarks, fmt.Sprintf("the chat template does not read the turns' key %.40q", item.Key))
		}
	}
	return out, nil
}

func (e textEncoder) addQwenTurn(out *example, m message, kind tokenKind) {
	add := func(kind tokenKind, text string) { out.add(kind, e.tok.Encode(text)...) }
	add(markerToken, tokenizer.TurnStart)
	add(promptToken, m.role)
	add(promptToken, "\n")
	add(kind, m.text())
	if kind == answerToken {
		add(endToken, tokenizer.TurnEnd)
	} else {
		add(markerToken, tokenizer.TurnEnd)
	}
	add(markerToken, "\n")
}
