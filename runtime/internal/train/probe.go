package train

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"

	"github.com/trainspec/trainspec/runtime/internal/batch"
	"github.com/trainspec/trainspec/runtime/internal/data"
	"github.com/trainspec/trainspec/runtime/internal/model"
	"github.com/trainspec/trainspec/runtime/job"
)

// probe puts the trained model through the job's probes. They use the programs and the
// batching that training used, so a fault there shows.
func (t *trainer) probe(ctx context.Context) error {
	probes := map[string]func() job.ProbeResult{
		"causal": t.probeCausality, "isolation": t.probeIsolation, "gradients": t.probeGradients,
		"frozen": t.probeFrozen, "export": func() job.ProbeResult { return t.probeExport(ctx) },
	}
	t.result.Probes = map[string]job.ProbeResult{}
	for _, kind := range t.job.Probes {
		if probes[kind] == nil {
			return fmt.Errorf("unknown probe %q", kind)
		}
		t.progress(job.Event{Phase: job.Evaluating, Detail: "probe " + kind})
		t.result.Probes[kind] = probes[kind]()
	}
	return t.Err()
}

func passed(format string, args ...any) job.ProbeResult {
	return job.ProbeResult{Passed: true, Finding: fmt.Sprintf(format, args...)}
}

func failed(format string, args ...any) job.ProbeResult {
	return job.ProbeResult{Finding: fmt.Sprintf(format, args...)}
}

// probeRows is the first micro-batch, of training rows if there are any.
func (t *trainer) probeRows() []data.Row {
	if len(t.plan.Train) == 0 {
		return t.firstOf(t.plan.Eval)
	}
	return t.firstOf(t.plan.Train)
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
func (e *engine) scramble(ids []int32) {
	for i, id := range ids {
		ids[i] = (id + 1) % int32(e.model.Vocabulary)
	}
}

// siteLosses holds the loss of each prediction.
type siteLosses map[batch.Site]float64

func (e *engine) siteLosses(rows []data.Row) siteLosses {
	losses := siteLosses{}
	for _, b := range e.batches(rows, 0) {
		maps.Copy(losses, e.BySite(b, e.collect(e.pass(b, nil))))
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

// inFP32 is the same model and state with products in fp32, for measurements that half precision would drown.
func (e *engine) inFP32() *engine {
	precise := *e
	precise.precision, precise.kernels = dtypes.Float32, maps.Clone(e.kernels)
	maps.DeleteFunc(precise.kernels, func(_ *model.Stage, k kernel) bool { return k == fusedKernel })
	return &precise
}
