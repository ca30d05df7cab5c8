package data

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
)

// callRole is ShareGPT's turn that holds tool calls as JSON, and the key of OpenAI's older calls.
const callRole = "function_call"

// asFunction puts a bare definition or call into OpenAI's envelope.
func asFunction(value any) any {
	if o, _ := value.(object); indexOf(o, "function") >= 0 {
		return o
	}
	return object{{Key: "type", Value: "function"}, {Key: "function", Value: value}}
}

// readTools leaves OpenAI's tools as they are, and gives ShareGPT's and the older functions that shape.
func readTools(row fields) ([]any, error) {
	name := "tools"
	if row.firstSet(name, "functions") == "functions" {
		name = "functions"
	}
	tools, err := row.optionalObjects(name)
	if tools != nil && (name == "functions" || row.has("conversations")) {
		tools = lists.Map(tools, asFunction)
	}
	return tools, err
}

func readCalls(turn fields) ([]any, error) {
	if turn.firstSet("tool_calls", callRole) == callRole {
		return readBareCalls(turn, callRole)
	}
	calls, err := turn.optionalObjects("tool_calls")
	for i, call := range calls {
		if err := checkCall(call); err != nil {
			return nil, fmt.Errorf("tool_calls[%d]: %w", i, err)
		}
	}
	return calls, err
}

// readBareCalls reads one call, or a list of them.
func readBareCalls(turn fields, name string) ([]any, error) {
	value := fromCell(turn.get(name))
	calls, isList := value.([]any)
	if !isList {
		calls = []any{value}
	}
	if len(calls) == 0 || slices.ContainsFunc(calls, func(call any) bool { return checkCall(call) != nil }) {
		return nil, turn.mismatch(name, "a call with a name and arguments, in JSON")
	}
	return lists.Map(calls, asFunction), nil
}

func checkCall(value any) error {
	call, err := asFields(value)
	if err == nil && call.has("function") {
		call, err = asFields(call.get("function"))
	}
	if err == nil {
		_, err = call.text("name")
	}
	return err
}

// withParsedArguments turns a call's arguments from JSON text, as OpenAI keeps them, into an object.
func withParsedArguments(value any) any {
	call, _ := value.(object)
	if function, ok := call.Get("function"); ok && function != nil {
		return call.With("function", withParsedArguments(function))
	}
	if arguments, ok := call.Get("arguments"); ok {
		return call.With("arguments", fromCell(arguments))
	}
	return value
}
