package external

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/match"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

// readDataset reads the rows that a watched script's samples should be.
func (r *run) readDataset(ctx context.Context, watched *facts.Run) facts.Dataset {
	has := func(test func(format string) bool) bool {
		return slices.ContainsFunc(r.job.Dataset.Parts(), func(d *job.Dataset) bool { return test(d.Format) })
	}
	vocabulary := 0
	if has(func(format string) bool { return format == "synthetic" }) {
		in, err := r.load(ctx)
		if err != nil {
			return facts.Dataset{Unchecked: "synthetic rows need the model's vocabulary: " + err.Error()}
		}
		in.Close()
		vocabulary = in.Vocabulary
	}
	var tok *tokenizer.Tokenizer
	err := fs.ErrNotExist
	if r.job.Model != nil {
		if tok, err = tokenizer.ForModel(ctx, r.job.Model, r.progress); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return facts.Dataset{Unreadable: err}
		}
	}
	if own := observer.TokenizerDir(r.job.OutputDir, watched.Lead.PID); tok == nil && exists(own) {
		tok, err = tokenizer.ForModel(ctx, &job.Model{Tokenizer: own}, r.progress)
	}
	switch {
	case tok != nil || !has(func(format string) bool { return format != "tokens" && format != "synthetic" }):
	case errors.Is(err, fs.ErrNotExist):
		return facts.Dataset{Unchecked: "the script holds no tokenizer of transformers; name one with --tokenizer, or the run's model"}
	default:
		return facts.Dataset{Unchecked: "trainspec cannot follow the script's tokenizer: " + cmp.Or(errors.Unwrap(err), err).Error()}
	}
	whole, err := data.ReadWhole(ctx, r.job, tok, vocabulary, r.progress)
	if err != nil {
		return facts.Dataset{Unreadable: err}
	}
	for _, note := range whole.Notes {
		r.noteOnce(note)
	}
	return facts.Dataset{Index: match.NewIndex(whole, tok)}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
