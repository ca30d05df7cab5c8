package data

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	systemRole    = "system"
	userRole      = "user"
	assistantRole = "assistant"
)

// maxMessages bounds a row's cost, which grows with the square of its turns.
const maxMessages = 1000

// roles translates ShareGPT's names too. Any other name is refused, lest an assistant's turn go unsupervised.
var roles = map[string]string{
	systemRole: systemRole, userRole: userRole, assistantRole: assistantRole, "tool": "tool",
	"human": userRole, "gpt": assistantRole,
}

type message struct{ role, content string }

// readConversation reads messages, or ShareGPT's conversations.
func readConversation(row fields) ([]message, error) {
	name := "messages"
	if !row.has(name) && row.has("conversations") {
		name = "conversations"
	}
	items, err := row.list(name)
	switch {
	case err != nil:
		return nil, err
	case len(items) == 0 || len(items) > maxMessages:
		return nil, fmt.Errorf("%s has %d turns; it needs 1 to %d", name, len(items), maxMessages)
	case isSet(row.get("tools")):
		return nil, errors.New("tools are not supported")
	}
	messages := make([]message, len(items))
	for i, item := range items {
		if messages[i], err = readMessage(item); err != nil {
			return nil, fmt.Errorf("%s[%d]: %w", name, i, err)
		}
	}
	return messages, nil
}

func readMessage(item any) (message, error) {
	turn, err := asFields(item)
	if err != nil {
		return message{}, err
	}
	for _, name := range []string{"tool_calls", "reasoning_content"} {
		if isSet(turn.get(name)) {
			return message{}, fmt.Errorf("%s is not supported", name)
		}
	}
	roleField, contentField := "role", "content"
	if !turn.has(roleField) && turn.has("from") {
		roleField, contentField = "from", "value"
	}
	role, roleErr := turn.text(roleField)
	content, contentErr := turn.text(contentField)
	if err := cmp.Or(roleErr, contentErr); err != nil {
		return message{}, err
	}
	known, ok := roles[strings.ToLower(role)]
	if !ok {
		return message{}, fmt.Errorf("the role %.40q is not one of %q", role, slices.Sorted(maps.Keys(roles)))
	}
	return message{known, content}, nil
}

// isSet is false for the null, empty text or empty list that a table holds for an unused column.
func isSet(value any) bool {
	if list, ok := value.([]any); ok {
		return len(list) > 0
	}
	return value != nil && value != ""
}
