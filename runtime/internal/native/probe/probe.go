// Package probe examines a trained model, with the programs and the batching that training used, so that a fault there shows.
package probe

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/internal/native/engine"
	"github.com/trainspec/trainspec/runtime/internal/native/objective"
	"github.com/trainspec/trainspec/runtime/internal/native/random"
	"github.com/trainspec/trainspec/runtime/job"
)

// Subject is a run that has finished its steps.
type Subject struct {
	*engine.Engine
	Job  *job.Job
	Plan *data.Plan
	Loss objective.Mean
	// Dropout is the key of the next step.
	Dropout   random.Key
	ExportDir string
	// Load puts another job's initial model on the device, until done is called.
	Load func(*job.Job) (e *engine.Engine, done func(), err error)
}

// Run carries out the probe of that kind.
func (s Subject) Run(kind string) (job.ProbeResult, error) {
	probe := map[string]func() job.ProbeResult{
		"causal": s.causality, "isolation": s.isolation, "gradients": s.gradients, "frozen": s.frozen, "export": s.export,
	}[kind]
	if probe == nil {
		return job.ProbeResult{}, fmt.Errorf("unknown probe %q", kind)
	}
	return probe(), s.Err()
}

func passed(format string, args ...any) job.ProbeResult {
	return job.ProbeResult{Passed: true, Finding: fmt.Sprintf(format, args...)}
}

func failed(format string, args ...any) job.ProbeResult {
	return job.ProbeResult{Finding: fmt.Sprintf(format, args...)}
}

// rows is the first micro-batch, of training rows if there are any.
func (s Subject) rows() []data.Row {
	if len(s.Plan.Train) == 0 {
		return s.FirstOf(s.Plan.Eval)
	}
	return s.FirstOf(s.Plan.Train)
}

// editSamples copies rows, with every token a target, and lets edit change the copies' ids.
func editSamples(rows []data.Row, edit func(numberInRow int, ids []int32)) (edited []data.Row) {
	for _, row := range rows {
		copied := make(data.Row, len(row))
		for i, sample := range row {
			copied[i] = data.Sample{Index: sample.Index, IDs: slices.Clone(sample.IDs), Labels: sample.IDs}
			edit(i, copied[i].IDs)
		}
		edited = append(edited, copied)
	}
	return edited
}

func unedited(int, []int32) {}

// scramble replaces every id by another.
func (s Subject) scramble(ids []int32) {
	for i, id := range ids {
		ids[i] = (id + 1) % int32(s.Model.Vocabulary)
	}
}

// siteLosses holds the loss of each prediction.
type siteLosses map[batch.Site]float64

func lossesOf(e *engine.Engine, rows []data.Row) siteLosses {
	losses := siteLosses{}
	for _, b := range e.Batches(rows, 0) {
		for rank, logProbs := range e.Score(b) {
			for i, logProb := range logProbs {
				losses[b.Targets[rank][i].Site] = -float64(logProb)
			}
		}
	}
	return losses
}

// widestGap finds where two sets of losses differ most, among the sites that count. A NaN is wider than any number.
func (a siteLosses) widestGap(b siteLosses, counts func(batch.Site) bool) (at batch.Site, widest float64) {
	for _, site := range slices.SortedFunc(maps.Keys(a), batch.Site.Compare) {
		other, present := b[site]
		if !present || !counts(site) {
			continue
		}
		if gap := math.Abs(a[site]-other) / max(1, a[site]); math.IsNaN(gap) {
			return site, gap
		} else if gap > widest {
			at, widest = site, gap
		}
	}
	return at, widest
}

func everySite(batch.Site) bool { return true }

// Bounds on the gap in one prediction's loss, relative to it where it is above 1.
const (
	// untouched is for the same program on the same values.
	untouched = 1e-6
	// rounding is for the same numbers, added in another order in fp32.
	rounding = 5e-4
)
