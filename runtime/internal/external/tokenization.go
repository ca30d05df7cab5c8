package external

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

// tokenizerRequest has the driver tokenise each of our samples again, from its row.
type tokenizerRequest struct {
	// Source is the user's tokenizer, not our copy, which AutoTokenizer may load differently.
	Source   string    `json:"source"`
	Revision string    `json:"revision"`
	Train    *textRows `json:"train"`
	Eval     *textRows `json:"eval"`
}

// textRows is a file of rows, and how they become tokens.
type textRows struct {
	Path               string         `json:"path"`
	Format             string         `json:"format"`
	AppendEOS          bool           `json:"append_eos"`
	ChatTemplate       string         `json:"chat_template"`
	ChatTemplateKwargs map[string]any `json:"chat_template_kwargs"`
}

func (r *run) newTokenizerRequest(ctx context.Context, modelDir string) (_ *tokenizerRequest, err error) {
	model := r.job.Model
	req := &tokenizerRequest{Source: cmp.Or(model.Tokenizer, model.Source)}
	switch req.Source {
	case "", "bytes":
		req.Source = modelDir
	case model.Source:
		req.Revision = model.Revision
	}
	if req.Train, err = r.newTextRows(ctx, "dataset.jsonl", r.job.Dataset); err != nil {
		return nil, err
	}
	req.Eval, err = r.newTextRows(ctx, "eval_dataset.jsonl", r.job.EvalDataset)
	req.Eval = cmp.Or(req.Eval, req.Train) // val_set_size holds rows out of the same file
	return req, err
}

func (r *run) newTextRows(ctx context.Context, name string, dataset *job.Dataset) (_ *textRows, err error) {
	if dataset == nil {
		return nil, nil
	}
	if !slices.Contains([]string{"text", "alpaca", "chat", "completion"}, dataset.Format) ||
		dataset.Concatenate || dataset.LongRows == "split" || dataset.ChatTemplate == "qwen" || dataset.Others != nil {
		return nil, errors.New(`tokenize_in_python needs one dataset of the text, alpaca, chat or completion format, ` +
			`without concatenate, long_rows = "split" or chat_template = "qwen"`)
	}
	rows := &textRows{Format: dataset.Format, AppendEOS: dataset.AppendEOS, ChatTemplate: dataset.ChatTemplate, ChatTemplateKwargs: dataset.ChatTemplateKwargs}
	switch rows.ChatTemplate {
	case "chatml":
		rows.ChatTemplate = tokenizer.ChatML
	case "tokenizer":
		rows.ChatTemplate = ""
	}
	in, err := r.load(ctx)
	if err != nil {
		return nil, err
	}
	rows.Path, err = r.writeInput(name, func(w io.Writer) error {
		return data.WriteForTokenizing(ctx, w, r.job, dataset, in.Tokenizer, r.progress)
	})
	return rows, err
}
