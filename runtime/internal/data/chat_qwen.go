package data

import (
	"fmt"

	"github.com/trainspec/trainspec/runtime/internal/tokenizer"
)

const qwenSystemText = "You are a helpful assistant."

// qwenChat follows Qwen's finetune.py. It tokenises each piece of a turn on its own, and
// supervises every turn's markers and last newline, but only the assistant's text.
func (e textEncoder) qwenChat(row fields) (example, error) {
	var out example
	messages, err := readConversation(row)
	if err != nil {
		return out, err
	}
	system := message{systemRole, qwenSystemText}
	if messages[0].role == systemRole {
		system, messages = messages[0], messages[1:]
	}
	if len(messages) > 0 && messages[0].role == assistantRole {
		messages = messages[1:]
	}
	e.addQwenTurn(&out, system)
	for _, m := range messages {
		if m.role != userRole && m.role != assistantRole {
			return out, fmt.Errorf("the qwen template takes the roles user and assistant after the system turn, not %q", m.role)
		}
		e.addQwenTurn(&out, m)
	}
	return out, nil
}

func (e textEncoder) addQwenTurn(out *example, m message) {
	add := func(kind tokenKind, text string) { out.add(kind, e.tok.Encode(text)...) }
	add(markerToken, tokenizer.TurnStart)
	add(promptToken, m.role)
	add(promptToken, "\n")
	if m.role == assistantRole {
		add(answerToken, m.content)
		add(endToken, tokenizer.TurnEnd)
	} else {
		add(promptToken, m.content)
		add(markerToken, tokenizer.TurnEnd)
	}
	add(markerToken, "\n")
}
