package data

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

// maxMessages bounds a row's cost, which grows with the square of its turns.
const maxMessages = 1000

// conversation is what a row gives to a chat template.
type conversation struct {
	messages  []message
	tools     []any
	variables object // the row's chat_template_kwargs and documents
}

func (c conversation) with(messages ...message) conversation {
	c.messages = messages
	return c
}

// allVariables leaves out an empty list of tools, for which Llama would print its preamble on tools.
func (c conversation) allVariables() object {
	if len(c.tools) == 0 {
		return c.variables
	}
	return c.variables.With("tools", c.tools)
}

// edited is a copy in which edit has changed turn i.
func (c conversation) edited(i int, edit func(*message)) conversation {
	c.messages = slices.Clone(c.messages)
	edit(&c.messages[i])
	return c
}

// readConversation reads messages, or ShareGPT's conversations.
func readConversation(row fields) (conversation, error) {
	turns, err := readTurns(row, cmp.Or(row.firstSet("messages", "conversations"), "messages"))
	if err != nil {
		return conversation{}, err
	}
	return conversationAround(row, turns)
}

// conversationAround adds what the row's other columns say to its turns.
func conversationAround(row fields, turns []message) (c conversation, err error) {
	if c.messages, err = withPreamble(row, turns); err != nil {
		return c, err
	}
	if len(c.messages) > maxMessages {
		return c, fmt.Errorf("with its system and history it has over %d turns", maxMessages)
	}
	if c.tools, err = readTools(row); err != nil {
		return c, err
	}
	if value := row.get("chat_template_kwargs"); isSet(value) {
		if c.variables, err = ordered.AsMap(fromCell(value)); err != nil {
			return c, fmt.Errorf("chat_template_kwargs: %w", err)
		}
	}
	documents, err := row.optionalObjects("documents")
	if documents != nil {
		c.variables = c.variables.With("documents", documents)
	}
	if err != nil { // not transformers' documents, so a column like any other
		row.read[indexOf(row.object, "documents")] = false
	}
	return c, nil
}

func readTurns(row fields, name string) ([]message, error) {
	items, err := row.list(name)
	if err != nil {
		return nil, err
	}
	return readMessages(name, items)
}

func readMessages(name string, items []any) (messages []message, err error) {
	if len(items) == 0 || len(items) > maxMessages {
		return nil, fmt.Errorf("%s has %d turns; it needs 1 to %d", name, len(items), maxMessages)
	}
	messages = make([]message, len(items))
	for i, item := range items {
		if messages[i], err = readMessage(fromCell(item)); err != nil {
			return nil, fmt.Errorf("%s[%d]: %w", name, i, err)
		}
	}
	return messages, nil
}

// turnsIn gives a field's list of turns, or its one turn. It is nil for text, unless that is turns in JSON.
func turnsIn(row fields, name string) []any {
	value := row.peek(name)
	items, isList := fromCell(value).([]any)
	if turn, ok := fromCell(value).(object); ok {
		items, isList = []any{turn}, true
	}
	if _, isText := value.(string); !isText || !isList {
		return items
	}
	if len(items) > 0 {
		if turn, _ := asFields(items[0]); turn.has("role") && turn.has("content") || turn.has("from") && turn.has("value") {
			return items
		}
	}
	return nil
}

// readTurnsOrText takes text for one turn of the given role.
func readTurnsOrText(row fields, name, role string) ([]message, error) {
	text, err := row.text(name)
	if items := turnsIn(row, name); items != nil {
		return readMessages(name, items)
	}
	return []message{says(role, text)}, err
}

// readInstruction makes a user's turn of an Alpaca row, as LLaMA-Factory does.
func readInstruction(row fields) ([]message, error) {
	instruction, instructionErr := row.text("instruction")
	input, inputErr := row.optionalText("input")
	if instruction != "" && input != "" {
		instruction += "\n"
	}
	return []message{says(userRole, instruction+input)}, cmp.Or(instructionErr, inputErr)
}

// withPreamble puts a row's system and history before its turns.
func withPreamble(row fields, turns []message) ([]message, error) {
	var preamble []message
	system, err := row.optionalText("system")
	switch {
	case err != nil:
		return nil, err
	case turns[0].role == systemRole && system != "" && system != turns[0].text():
		return nil, errors.New(`the column "system" differs from the row's own system turn; to train on that turn, list the column in ignore_columns`)
	case turns[0].role == systemRole:
		preamble, turns = turns[:1], turns[1:]
	case system != "":
		preamble = []message{says(systemRole, system)}
	}
	history, err := readHistory(row)
	return slices.Concat(preamble, history, turns), err
}

// readHistory gives a user's and an assistant's turn for each exchange.
func readHistory(row fields) (turns []message, err error) {
	if !isSet(row.get("history")) {
		return nil, nil
	}
	exchanges, err := row.list("history")
	for i, exchange := range exchanges {
		pair, _ := exchange.([]any)
		for side, role := range []string{userRole, assistantRole} {
			text, ok := "", len(pair) == 2
			if ok {
				text, ok = pair[side].(string)
			}
			if !ok {
				return nil, fmt.Errorf("history[%d] is not a list of two texts, a prompt and its answer", i)
			}
			turns = append(turns, says(role, text))
		}
	}
	return turns, err
}
