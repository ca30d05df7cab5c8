package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/source"
	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	// maxTokens bounds a dataset's memory, at 9 bytes a token.
	maxTokens = 1 << 28
	maxRows   = 1 << 24
	// A batch of rows is tokenised once it has reached either size.
	batchRows, batchBytes = 1024, 16 << 20
)

var errTooLarge = fmt.Errorf("it holds over %d tokens or %d rows; take a part with split", maxTokens, maxRows)

// loader reads and tokenises the datasets of one job.
type loader struct {
	job       *job.Job
	tok       *tokenizer.Tokenizer
	vocabSize int
	progress  func(job.Event)
	relabel   func(s Sample, truncated bool) Sample
}

// load returns an empty dataset for a nil spec. name is the setting that holds spec.
func (l loader) load(ctx context.Context, name string, spec *job.Dataset) (*dataset, error) {
	var parts []*dataset
	tokens, specs := 0, spec.Parts()
	for i, part := range specs {
		d := &dataset{name: name, synthetic: part.Format == "synthetic"}
		if len(specs) > 1 {
			d.name = fmt.Sprintf("%s[%d]", name, i)
		}
		l.progress(job.Event{Phase: job.Loading, Detail: d.name})
		if err := l.read(ctx, d, part, &tokens); err != nil {
			return nil, fmt.Errorf("%s: %w", d.name, err)
		}
		parts = append(parts, d)
	}
	d, err := combine(name, parts, specs, l.job.Seed)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for i := range d.examples {
		for e := range d.examples[i].sides {
			if l.relabel != nil {
				e.Labels = l.relabel(e.Sample, e.truncated).Labels
			}
			e.Labels[0] = Ignore
		}
	}
	return d, nil
}

// read adds to tokens, so that datasets that are joined share the limit.
func (l loader) read(ctx context.Context, d *dataset, spec *job.Dataset, tokens *int) error {
	if spec.Format == preferenceFormat && (spec.Concatenate || spec.LongRows == "split" || l.job.SamplePacking || l.job.TrainOnInputs) {
		return errors.New(`preference pairs cannot take concatenate, long_rows = "split", sample_packing or train_on_inputs`)
	}
	encode, err := newFormat(spec, l.tok)
	if err != nil {
		return err
	}
	src, err := l.open(ctx, spec)
	if err != nil {
		return err
	}
	split := cmp.Or(spec.Split, source.DefaultSplit)
	t := tokenizing{loader: l, encode: encode, columns: newColumns(spec), tokens: tokens}
	if err := t.run(source.Select(ctx, src, split)); err != nil {
		return err
	}
	if len(t.examples) == 0 {
		return fmt.Errorf("%s is empty: split %q has no rows", src, split)
	}
	if err := cmp.Or(t.columns.checkFound(), d.fit(t.examples, spec, l.job.SequenceLen)); err != nil {
		return fmt.Errorf("%s: %w", src, err)
	}
	if len(t.unread) > 0 {
		d.note("did not read the columns %.40q; if that is right, list them in ignore_columns", t.unread)
	}
	for _, note := range slices.Concat(t.remarks, src.Notes()) {
		d.note("%s", note)
	}
	return nil
}

func (l loader) open(ctx context.Context, spec *job.Dataset) (source.Source, error) {
	if spec.Format == "synthetic" {
		return syntheticSource(spec.NumRows, l.job.SequenceLen, l.vocabSize, l.job.Seed)
	}
	return source.Open(ctx, spec, l.progress)
}

// checkTokens also applies train_on_inputs.
func (l loader) checkTokens(e *example) error {
	for i, id := range e.IDs {
		if id < 0 || int(id) >= l.vocabSize {
			return l.beyondVocabulary("token id", id)
		}
		if label := e.Labels[i]; label == Ignore && l.job.TrainOnInputs && e.kinds[i] != excludedToken {
			e.Labels[i] = id
		} else if label != Ignore && (label < 0 || int(label) >= l.vocabSize) {
			return l.beyondVocabulary("label", label)
		}
	}
	return nil
}

func (l loader) beyondVocabulary(what string, id int32) error {
	return fmt.Errorf("%s %d is beyond the model's vocabulary of %d", what, id, l.vocabSize)
}
