package data

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/jinja"
	"github.com/trainspec/trainspec/runtime/internal/dataset/source"
	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

// WriteRows writes the rows that spec's split selects, untokenised and under the names that its columns give, as JSON Lines.
// Unless spec concatenates or splits them, line i holds row i as Sample.Index counts. Only synthetic rows depend on vocabSize.
func WriteRows(ctx context.Context, w io.Writer, j *job.Job, spec *job.Dataset, vocabSize int, progress func(job.Event)) error {
	for _, part := range spec.Parts() {
		if part.Weight != 0 {
			return errors.New("a file of rows cannot hold a mix by weight; join the datasets, or use job.batches_file")
		}
		err := loader{job: j, vocabSize: vocabSize, progress: progress}.write(ctx, w, part, func(row object) (object, error) { return row, nil })
		if err != nil {
			return err
		}
	}
	return nil
}

// WriteForTokenizing writes one dataset's rows in a few plain shapes, so that Python has only to render and tokenise them:
// a text, a prompt and its completion, Alpaca's exchanges, or the arguments of apply_chat_template.
func WriteForTokenizing(ctx context.Context, w io.Writer, j *job.Job, spec *job.Dataset, tok *tokenizer.Tokenizer, progress func(job.Event)) error {
	e, err := newTextEncoder(spec, tok)
	if err != nil {
		return err
	}
	c := e.newCompleter()
	return loader{job: j, progress: progress}.write(ctx, w, spec, func(row object) (object, error) { return c.plainRow(fieldsOf(row)) })
}

func (c completer) plainRow(row fields) (object, error) {
	switch format := c.spec.Format; {
	case format == "text":
		return object{{Key: "text", Value: row.get("text")}}, nil
	case format == "alpaca":
		exchanges, err := readAlpaca(row)
		var pairs []any
		for _, x := range exchanges {
			pairs = append(pairs, []any{x.prompt, x.answer})
		}
		return object{{Key: "exchanges", Value: pairs}}, err
	case format == "completion" && !c.isConversation(row, "prompt", "completion"):
		return object{{Key: "prompt", Value: row.get("prompt")}, {Key: "completion", Value: row.get("completion")}}, nil
	case format == "completion":
		prompt, completion, err := c.readCompletion(row)
		if err != nil {
			return nil, err
		}
		return c.chat.plainRow(prompt.with(slices.Concat(prompt.messages, completion)...)).With("prompt_turns", len(prompt.messages)), nil
	}
	conv, err := readConversation(row)
	if err := cmp.Or(err, c.chatErr); err != nil {
		return nil, err
	}
	var kinds []any
	for _, kind := range turnKinds(conv.messages, c.spec) {
		kinds = append(kinds, map[tokenKind]string{promptToken: "prompt", answerToken: "answer", excludedToken: "excluded"}[kind])
	}
	return c.chat.plainRow(conv).With("kinds", kinds), nil
}

func (c chat) plainRow(conv conversation) object {
	t := c.templateFor(conv)
	return object{{Key: "messages", Value: t.turns(conv)}, {Key: "variables", Value: conv.allVariables()}, {Key: "needs_parts", Value: t.needsParts}}
}

func (l loader) write(ctx context.Context, w io.Writer, spec *job.Dataset, reshape func(object) (object, error)) error {
	src, err := l.open(ctx, spec)
	if err != nil {
		return err
	}
	lines, columns := json.NewEncoder(w), newColumns(spec)
	lines.SetEscapeHTML(false)
	for r, err := range source.Select(ctx, src, cmp.Or(spec.Split, source.DefaultSplit)) {
		if err != nil {
			return err
		}
		row, err := r.Decode()
		if err == nil {
			row, _ = columns.apply(row)
			row, err = reshape(row)
		}
		var line json.RawMessage
		if err == nil {
			line, err = jinja.ToJSON(row)
		}
		if err == nil {
			err = lines.Encode(line)
		}
		if err != nil {
			return r.Wrap(err)
		}
	}
	return columns.checkFound()
}
