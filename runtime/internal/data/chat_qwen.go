package data

import (
	"fmt"

	"github.com/trainspec/trainspec/runtime/internal/tokenizer"
)

const qwenSystemText = "You are a helpful assistant."

// qwenChat follows Qwen's finetune.py. It tokenises each piece of a turn on its own, and
// supervises every turn's markers and last newline, but only the assistant's text.
func (e textEncoder) qwenChat(row fields) (Sample, error) {
	var s Sample
	messages, err := readConversation(row)
	if err != nil {
		return s, err
	}
	system := message{systemRole, qwenSystemText}
	if messages[0].role == systemRole {
		system, messages = messages[0], messages[1:]
	}
	if len(messages) > 0 && messages[0].role == assistantRole {
		messages = messages[1:]
	}
	e.addQwenTurn(&s, system)
	for _, m := range messages {
		if m.role != userRole && m.role != assistantRole {
			return s, fmt.Errorf("the qwen template takes the roles user and assistant after the system turn, not %q", m.role)
		}
		e.addQwenTurn(&s, m)
	}
	return s, nil
}

func (e textEncoder) addQwenTurn(s *Sample, m message) {
	for _, piece := range []struct {
		text       string
		supervised bool
	}{
		{tokenizer.TurnStart, true}, {m.role, false}, {"\n", false},
		{m.content, m.role == assistantRole}, {tokenizer.TurnEnd, true}, {"\n", true},
	} {
		s.add(piece.supervised, e.tok.Encode(piece.text)...)
	}
}
