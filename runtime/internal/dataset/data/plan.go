// Package data turns a job's datasets into rows of labelled tokens, and says which rows each step takes.
package data

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

// Ignore is the label of a position that is no target.
const Ignore = -100

// Sample is one tokenised row of a dataset.
type Sample struct {
	// Labels are not shifted: Labels[i] is predicted from IDs[:i]. Labels[0] is always Ignore.
	IDs, Labels []int32
	// Index identifies the sample in its dataset, whatever the order or packing. Those of pair i are 2i and 2i+1.
	Index int
}

// Row is one sample, a pack of at most sequence_len tokens, or a preference pair: chosen, then rejected,
// each of at most sequence_len tokens. It holds no padding.
type Row []Sample

// Plan is a job's data. Its methods are safe for concurrent use.
type Plan struct {
	Train   []Row
	Eval    []Row
	Summary job.DataSummary
	// Notes tell of what the checks found, and of fallbacks.
	Notes []string

	job *job.Job
	tok *tokenizer.Tokenizer

	mu    sync.Mutex
	epoch int   // that order belongs to
	order []int // indices into Train
}

// Prepare reads, tokenises and checks a job's datasets. tok is nil if the model has no tokenizer.
// relabel, if not nil, gives each sample other labels, of the same length, before the checks see them.
func Prepare(ctx context.Context, j *job.Job, tok *tokenizer.Tokenizer, vocabSize int, progress func(job.Event),
	relabel func(s Sample, truncated bool) Sample,
) (*Plan, error) {
	if err := checkDatasets(j); err != nil {
		return nil, err
	}
	if progress == nil {
		progress = func(job.Event) {}
	}
	l := loader{job: j, tok: tok, vocabSize: vocabSize, progress: progress, relabel: relabel}
	train, err := l.load(ctx, "dataset", j.Dataset)
	if err != nil {
		return nil, err
	}
	eval, err := l.load(ctx, "eval_dataset", j.EvalDataset)
	if err != nil {
		return nil, err
	}
	if j.ValSetSize > 0 {
		eval = &dataset{name: "held-out rows", synthetic: train.synthetic}
		if train.examples, eval.examples, err = holdOut(train.examples, j.ValSetSize, j.Seed); err != nil {
			return nil, err
		}
	}

	p := &Plan{Summary: l.review(train, eval), job: j, tok: tok}
	p.Notes = slices.Concat(train.notes, eval.notes)
	if tok != nil {
		p.Notes = append(p.Notes, tok.Notes()...)
	}
	if j.SamplePacking && j.Shuffle {
		shuffle(train.examples, j.Seed)
	}
	p.Train, p.Eval = formRows(train.examples, j), formRows(eval.examples, j)
	p.Summary.PackingEfficiency = float64(p.Summary.Tokens) / float64(max(1, len(p.Train)*samplesPerRow(train.examples)*j.SequenceLen))
	return p, nil
}

func checkDatasets(j *job.Job) error {
	switch {
	case j.Dataset == nil && (j.MaxSteps == nil || *j.MaxSteps > 0):
		return errors.New("the run has no dataset to train on")
	case j.Dataset == nil && j.ValSetSize > 0:
		return errors.New("val_set_size needs a dataset to hold rows out of")
	case j.EvalDataset != nil && j.ValSetSize > 0:
		return errors.New("set val_set_size or eval_dataset, not both")
	case mixesPairsWithSamples(j.Dataset):
		return errors.New("dataset: preference pairs cannot be joined with rows of another format")
	case mixesPairsWithSamples(j.EvalDataset):
		return errors.New("eval_dataset: preference pairs cannot be joined with rows of another format")
	case j.SequenceLen < minSampleLen:
		return fmt.Errorf("sequence_len must be at least %d", minSampleLen)
	}
	return nil
}

// Targets counts the sample's supervised tokens.
func (s Sample) Targets() int {
	return lists.Count(s.Labels, func(label int32) bool { return label != Ignore })
}

// StepsPerEpoch counts a short last step too.
func (p *Plan) StepsPerEpoch() int {
	return (len(p.Train) + p.job.RowsPerStep() - 1) / p.job.RowsPerStep()
}

// TotalSteps is max_steps, or else as many as num_epochs take.
func (p *Plan) TotalSteps() int {
	if p.job.MaxSteps != nil {
		return *p.job.MaxSteps
	}
	return int(math.Ceil(p.job.NumEpochs * float64(p.StepsPerEpoch())))
}

// Step returns the rows of a step, counted from 0 across epochs. An epoch's last step may be short.
func (p *Plan) Step(step int) []Row {
	if len(p.Train) == 0 {
		return nil
	}
	order := p.epochOrder(step / p.StepsPerEpoch())
	start := step % p.StepsPerEpoch() * p.job.RowsPerStep()
	return lists.Map(order[start:min(start+p.job.RowsPerStep(), len(order))], func(i int) Row { return p.Train[i] })
}

func (p *Plan) epochOrder(epoch int) []int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.order == nil || p.epoch != epoch {
		p.epoch, p.order = epoch, rowOrder(len(p.Train), p.job, epoch)
	}
	return p.order
}
