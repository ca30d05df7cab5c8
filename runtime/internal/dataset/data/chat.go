package data

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/jinja"
	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

// chat renders conversations with a Jinja template, and supervises the assistant's part.
type chat struct {
	textEncoder
	plain, withTools *chatTemplate
}

func (e textEncoder) newChat() (c chat, err error) {
	source, toolSource := e.spec.ChatTemplate, ""
	switch source {
	case "qwen":
		return c, errors.New(`chat_template = "qwen" is for the chat format only; use "chatml"`)
	case "chatml":
		source = tokenizer.ChatML
	case "", "tokenizer":
		if source, toolSource = e.tok.ChatTemplate(), e.tok.ToolTemplate(); source == "" {
			return c, errors.New(`the tokenizer has no chat template; set chat_template to "chatml", "qwen" or Jinja text`)
		}
	}
	kwargs, _ := ordered.FromPlain(e.spec.ChatTemplateKwargs).(object)
	c.textEncoder = e
	if c.plain, err = compileChatTemplate(source, e.tok, kwargs); err != nil {
		return c, err
	}
	if c.withTools = c.plain; toolSource != "" {
		if c.withTools, err = compileChatTemplate(toolSource, e.tok, kwargs); err != nil {
			return c, err
		}
	}
	for _, item := range kwargs {
		if name := item.Name(); name == "messages" || name == "add_generation_prompt" {
			return c, fmt.Errorf("chat_template_kwargs cannot set %s", name)
		} else if !c.plain.Mentions(name) && !c.withTools.Mentions(name) {
			return c, fmt.Errorf("chat_template_kwargs sets %.40q, which the chat template does not read", name)
		}
	}
	return c, nil
}

func (c chat) templateFor(conv conversation) *chatTemplate {
	if len(conv.tools) > 0 {
		return c.withTools
	}
	return c.plain
}

// turnKinds says of each turn whether it is an answer to learn, one that its flag excludes, or a prompt.
func turnKinds(messages []message, spec *job.Dataset) []tokenKind {
	kinds, isLast := make([]tokenKind, len(messages)), true
	for i, m := range slices.Backward(messages) {
		switch {
		case m.role != assistantRole:
			continue
		case m.isExcluded():
			kinds[i] = excludedToken
		case isLast || m.train || spec.TrainOnTurns != "last":
			kinds[i] = answerToken
		}
		isLast = false
	}
	return kinds
}

// encode tokenises the rendered text whole, so its ids are those of apply_chat_template.
func (c chat) encode(row fields) (out example, err error) {
	conv, err := readConversation(row)
	if err != nil {
		return out, err
	}
	t, kinds := c.templateFor(conv), turnKinds(conv.messages, c.spec)
	rendered, remarks, err := t.renderAll(conv)
	if err != nil {
		return out, err
	}
	spans, err := t.spansByKind(conv, kinds, rendered)
	if err != nil {
		return out, err
	}
	ids, supervised := c.tok.EncodeSpans(rendered.Text, spans[answerToken])
	excluded := make([]bool, len(ids))
	if spans[excludedToken] != nil {
		_, excluded = c.tok.EncodeSpans(rendered.Text, spans[excludedToken])
	}
	out.remarks = remarks
	for i, id := range ids {
		endsAnswer := supervised[i] && (i == len(ids)-1 || !supervised[i+1])
		switch {
		case endsAnswer && t.MarksGeneration():
			out.add(answerToken, id)
			c.markEnd(&out)
		case endsAnswer && t.closesTurns:
			out.add(endToken, id)
		case supervised[i]:
			out.add(answerToken, id)
		case excluded[i]:
			out.add(excludedToken, id)
		default:
			out.add(promptToken, id)
		}
	}
	if !t.closesTurns && kinds[len(kinds)-1] == answerToken {
		c.addEOS(&out)
	}
	return out, nil
}

// spansByKind lets generation tags decide, where a template has them.
func (t *chatTemplate) spansByKind(c conversation, kinds []tokenKind, rendered jinja.Output) (map[tokenKind][]tokenizer.Span, error) {
	spans := map[tokenKind][]tokenizer.Span{}
	add := func(kind tokenKind, some ...jinja.Span) {
		for _, span := range some {
			spans[kind] = append(spans[kind], tokenizer.Span(span))
		}
	}
	if t.MarksGeneration() && slices.EqualFunc(c.messages, kinds, func(m message, kind tokenKind) bool {
		return m.role != assistantRole || kind == answerToken
	}) {
		add(answerToken, rendered.Generated...)
		return spans, nil
	}
	answers, err := t.answerSpans(c, rendered.Text)
	if t.MarksGeneration() {
		for i, share := range generatedBy(answers, rendered.Generated) {
			add(kinds[i], share...)
		}
		return spans, err
	}
	for i, answer := range answers {
		add(kinds[i], answer)
	}
	return spans, err
}

// completions tokenises a prompt, and the prompt with each answer, as TRL does. names are the answers' fields.
func (c chat) completions(prompt conversation, names []string, answers ...[]message) (ids [][]int32, remarks []string, err error) {
	if i := slices.IndexFunc(prompt.messages, func(m message) bool { return m.train }); i >= 0 {
		return nil, nil, fmt.Errorf("%s asks to train on a turn of the prompt; use the chat format", prompt.messages[i].flag)
	}
	t := c.templateFor(prompt)
	out, promptErr := t.render(prompt, true)
	ids = append(ids, c.tok.Encode(out.Text))
	for n, answer := range answers {
		if answer[0].role != assistantRole {
			return nil, nil, fmt.Errorf("the field %q follows the prompt with a %s turn, not the assistant's", names[n], answer[0].role)
		}
		if i := slices.IndexFunc(answer, message.isExcluded); i >= 0 {
			return nil, nil, fmt.Errorf("%s excludes a turn of %q, all of which is trained on; use the chat format", answer[i].flag, names[n])
		}
		out, more, err := t.renderAll(prompt.with(slices.Concat(prompt.messages, answer)...))
		if err := cmp.Or(promptErr, err); err != nil {
			return nil, nil, err
		}
		ids, remarks = append(ids, c.tok.Encode(out.Text)), append(remarks, more...)
	}
	return ids, remarks, nil
}
