package data

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/dataset/jinja"
)

// renderAll renders a conversation, and accounts for what the template leaves out of it. To lose what a row
// is meant to teach is an error. Other losses are the model's own convention, and get a remark.
func (t *chatTemplate) renderAll(c conversation) (out jinja.Output, remarks []string, err error) {
	if out, err = t.render(c, false); err != nil {
		return out, nil, err
	}
	ignores := func(changed conversation) bool {
		other, err := t.render(changed, false)
		return err == nil && other.Text == out.Text
	}
	refuse := func(what string) error {
		return fmt.Errorf("the chat template leaves out %s; set chat_template to one that does not", what)
	}
	if len(c.tools) > 0 && ignores(conversation{messages: c.messages, variables: c.variables}) {
		return out, nil, fmt.Errorf("%w, or list tools in ignore_columns", refuse("the row's tools"))
	}
	for i, m := range c.messages {
		if m.calls != nil && ignores(c.edited(i, func(m *message) { m.calls = nil })) {
			return out, nil, refuse(fmt.Sprintf("the tool_calls of turn %d", i+1))
		}
		if isSet(m.reasoning) && !showsEnd(out.Text, fmt.Sprint(m.reasoning)) && ignores(c.edited(i, func(m *message) { m.reasoning = marker })) {
			if i == len(c.messages)-1 {
				return out, nil, refuse(fmt.Sprintf("the reasoning_content or thinking of turn %d", i+1))
			}
			remarks = append(remarks, "the chat template leaves out the reasoning of earlier turns")
		}
		if !showsEnd(out.Text, m.text()) && ignores(c.edited(i, func(m *message) { m.texts = []string{marker} })) {
			if m.role == toolRole {
				return out, nil, refuse(fmt.Sprintf("the tool's result in turn %d", i+1))
			}
			remarks = append(remarks, fmt.Sprintf("the chat template leaves out the text of some %s turns", m.role))
		}
		remarks = append(remarks, t.unmentioned("the turns' key", m.rest.Without("tool_call_id"))...)
	}
	if out.ReadClock {
		remarks = append(remarks, "the chat template reads the clock, so the tokens may differ from day to day")
	}
	return out, slices.Concat(remarks, t.unmentioned("the rows' variable", c.variables)), nil
}

// showsEnd saves most renderings: a template that has printed a text's last line has not left the text out.
func showsEnd(rendered, text string) bool {
	text = strings.TrimSpace(text)
	return strings.Contains(rendered, text[strings.LastIndex(text, "\n")+1:])
}

func (t *chatTemplate) unmentioned(what string, keys object) (remarks []string) {
	for _, item := range keys {
		if isSet(item.Value) && !t.Mentions(item.Name()) {
			remarks = append(remarks, fmt.Sprintf("the chat template does not read %s %.40q", what, item.Key))
		}
	}
	return remarks
}
