package data

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/trainspec/trainspec/runtime/internal/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	// maxTokens bounds a dataset's memory, at 8 bytes a token.
	maxTokens = 1 << 28
	batchRows = 1024
)

var errTooManyTokens = fmt.Errorf("it holds over %d tokens; take a part with split", maxTokens)

// loader reads and tokenises the datasets of one job.
type loader struct {
	job       *job.Job
	tok       *tokenizer.Tokenizer
	vocabSize int
	progress  func(job.Event)
}

// load returns an empty dataset for a nil spec. role is the setting that names it.
func (l loader) load(ctx context.Context, role string, spec *job.Dataset) (dataset, error) {
	if spec == nil {
		return dataset{}, nil
	}
	l.progress(job.Event{Phase: job.Loading, Detail: role})
	d, err := l.read(ctx, spec)
	if err != nil {
		return d, fmt.Errorf("%s: %w", role, err)
	}
	for i, note := range d.notes {
		d.notes[i] = role + ": " + note
	}
	return d, nil
}

func (l loader) read(ctx context.Context, spec *job.Dataset) (dataset, error) {
	encode, err := newFormat(spec, l.tok)
	if err != nil {
		return dataset{}, err
	}
	src, err := l.open(ctx, spec)
	if err != nil {
		return dataset{}, err
	}
	samples, err := l.tokenize(selectRows(ctx, src, cmp.Or(spec.Split, trainSplit)), encode)
	if err != nil {
		return dataset{}, err
	}
	if len(samples) == 0 {
		return dataset{}, fmt.Errorf("%s is empty: split %q has no rows", src, cmp.Or(spec.Split, trainSplit))
	}
	d, err := fit(samples, spec, l.job.SequenceLen)
	if err != nil {
		return d, fmt.Errorf("%s: %w", src, err)
	}
	d.notes = append(d.notes, src.notes()...)
	return d, nil
}

// tokenize works in batches, so that only one batch of text is in memory at a time.
func (l loader) tokenize(rows records, encode format) ([]Sample, error) {
	var samples []Sample
	var batch []record
	tokens := 0
	flush := func() error {
		encoded, err := l.tokenizeBatch(batch, encode)
		for _, s := range encoded {
			s.Index = len(samples)
			samples, tokens = append(samples, s), tokens+len(s.IDs)
		}
		batch = batch[:0]
		if err == nil && tokens > maxTokens {
			return errTooManyTokens
		}
		return err
	}
	for r, err := range rows {
		if err != nil {
			return nil, cmp.Or(flush(), err) // the earliest row's error
		}
		if batch = append(batch, r); len(batch) == batchRows {
			if err := flush(); err != nil {
				return nil, err
			}
		}
	}
	err := flush()
	return samples, err
}

func (l loader) tokenizeBatch(batch []record, encode format) ([]Sample, error) {
	samples, errs := make([]Sample, len(batch)), make([]error, len(batch))
	workers := runtime.GOMAXPROCS(0)
	var wg sync.WaitGroup
	for worker := range workers {
		wg.Go(func() {
			for i := worker; i < len(batch); i += workers {
				if samples[i], errs[i] = l.tokenizeRow(batch[i], encode); errs[i] != nil {
					errs[i] = batch[i].wrap(errs[i])
					return
				}
			}
		})
	}
	wg.Wait()
	return samples, cmp.Or(errs...)
}

func (l loader) tokenizeRow(r record, encode format) (Sample, error) {
	row, err := r.decode()
	if err != nil {
		return Sample{}, err
	}
	s, err := encode(row)
	if err != nil {
		return s, err
	}
	for i, id := range s.IDs {
		if id < 0 || int(id) >= l.vocabSize {
			return s, l.beyondVocabulary("token id", id)
		}
		if label := s.Labels[i]; label == Ignore && l.job.TrainOnInputs {
			s.Labels[i] = id
		} else if label != Ignore && (label < 0 || int(label) >= l.vocabSize) {
			return s, l.beyondVocabulary("label", label)
		}
	}
	// Clones shed the spare capacity that appending left.
	return Sample{IDs: slices.Clone(s.IDs), Labels: slices.Clone(s.Labels)}, nil
}

func (l loader) beyondVocabulary(what string, id int32) error {
	return fmt.Errorf("%s %d is beyond the model's vocabulary of %d", what, id, l.vocabSize)
}
