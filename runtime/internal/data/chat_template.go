package data

import (
	"fmt"
	"strings"

	"github.com/ardanlabs/jinja"
)

// chatTemplate renders conversations as transformers' apply_chat_template does.
type chatTemplate struct {
	compiled      *jinja.Template
	specialTokens map[string]string
}

func compileChatTemplate(source string, specialTokens map[string]string) (*chatTemplate, error) {
	if !strings.Contains(source, "{{") && !strings.Contains(source, "{%") {
		return nil, fmt.Errorf(`chat_template %.40q is not "chatml", "qwen" or Jinja text`, source)
	}
	// Python's Jinja reads every line ending as \n, and drops the template's last one.
	source = strings.TrimSuffix(strings.ReplaceAll(source, "\r\n", "\n"), "\n")
	compiled, err := compileJinja(source)
	if err != nil {
		return nil, fmt.Errorf("the chat template does not parse: %w", err)
	}
	return &chatTemplate{compiled, specialTokens}, nil
}

func compileJinja(source string) (_ *jinja.Template, err error) {
	defer catchPanic(&err)
	return jinja.Compile(source)
}

func (t *chatTemplate) render(messages []message) (string, error) {
	turns := make([]any, len(messages))
	for i, m := range messages {
		turns[i] = map[string]any{"role": m.role, "content": m.content}
	}
	variables := map[string]any{"messages": turns, "add_generation_prompt": false, "tools": nil, "documents": nil}
	for name, token := range t.specialTokens {
		variables[name] = token
	}
	text, err := t.execute(variables)
	if err != nil {
		return "", fmt.Errorf("the chat template failed: %w", err)
	}
	return text, nil
}

func (t *chatTemplate) execute(variables map[string]any) (_ string, err error) {
	defer catchPanic(&err)
	return t.compiled.Render(variables)
}
