package audit

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/compare/difference"
	"github.com/trainspec/trainspec/runtime/job"
)

// Difference says where two watched runs part at a step, counted from 1.
func Difference(baseline, candidate *Run, number int) (job.Difference, error) {
	// A run that resumes has only the steps after its checkpoint.
	before := max(baseline.stepsBefore(), candidate.stepsBefore())
	shared := func(r *Run) []*step { return r.reported()[min(before-r.stepsBefore(), len(r.reported())):] }
	a, b, i := shared(baseline), shared(candidate), number-1-before
	if i < 0 || i >= min(len(a), len(b)) {
		return job.Difference{}, fmt.Errorf("step %d was not watched in both runs", number)
	}
	ours, theirs := baseline.text.rowKeys(a[i].ranks...), candidate.text.rowKeys(b[i].ranks...)
	if ours == nil || theirs == nil {
		return job.Difference{}, fmt.Errorf("at step %d, %s", number, noRowsSeen)
	}
	d := job.Difference{Batches: differentRows(baseline, candidate, a, b, before, number)}
	if d.Batches == "" {
		d.Weights = difference.Worst(tensorDistances(baseline.weightsBefore(a[i]), candidate.weightsBefore(b[i])))
		d.Tensors = difference.Worst(tensorDistances(baseline.gradientsAt(a[i]), candidate.gradientsAt(b[i])))
	}
	return d, nil
}

// differentRows also looks at the steps before, whose rows have left their mark on the weights.
// a and b are the runs' steps after the first `before`.
func differentRows(baseline, candidate *Run, a, b []*step, before, number int) string {
	var allOurs, allTheirs []string
	for i := range min(len(a), len(b)) {
		allOurs, allTheirs = append(allOurs, baseline.text.rowKeys(a[i].ranks...)...), append(allTheirs, candidate.text.rowKeys(b[i].ranks...)...)
	}
	for i := range number - before {
		ours, theirs := baseline.text.rowKeys(a[i].ranks...), candidate.text.rowKeys(b[i].ranks...)
		switch {
		case slices.Equal(sorted(ours), sorted(theirs)):
			if labels := differentLabels(baseline, candidate, a[i], b[i], before+i+1); labels != "" {
				return labels
			}
		case slices.Equal(sorted(allOurs), sorted(allTheirs)):
			return fmt.Sprintf("the runs take the same %s, only in another order, from step %d on", count(len(allOurs), "row"), before+i+1)
		default:
			others := slices.DeleteFunc(slices.Clone(theirs), func(key string) bool { return slices.Contains(ours, key) })
			return fmt.Sprintf("the rows differ from step %d on, where the baseline has %d, and the candidate %d, of which %d are others%s",
				before+i+1, len(ours), len(theirs), len(others), candidate.text.example(b[i], others))
		}
	}
	return ""
}

func (t *text) example(s *step, keys []string) string {
	for _, each := range t.samplesOf(s.ranks...) {
		if ids := each.ids(); slices.Contains(keys, fmt.Sprint(ids)) {
			return ", such as " + t.quote(ids[:min(len(ids), 2*tokensAround)]...)
		}
	}
	return ""
}

func differentLabels(baseline, candidate *Run, a, b *step, number int) string {
	if ours, theirs := baseline.text.supervisedAt(a), candidate.text.supervisedAt(b); ours != theirs {
		return fmt.Sprintf("step %d has the same rows, but other labels: %s against %d", number, count(ours, "supervised token"), theirs)
	}
	return ""
}

// sampled is a sample of a tensor, with the norm of all of it.
type sampled struct {
	values []float64
	norm   float64
}

func (r *Run) gradientsAt(s *step) map[string]sampled {
	all := map[string]sampled{}
	for _, each := range r.together(s) {
		for weight, values := range each.gradient.values {
			if p := each.lead().process; weight < len(p.Weights) {
				all[weightName(p, weight)] = sampled{values, each.gradient.norms[weight]}
			}
		}
	}
	return all
}

func (r *Run) weightsBefore(s *step) map[string]sampled {
	all := map[string]sampled{}
	for _, each := range r.together(s) {
		values := vector{}
		for rank, own := range each.ranks {
			for _, t := range own.Tensors {
				if rank < max(1, own.process.Weights[t.Weight].Shards) {
					values.add(t.Weight, t.Before.Values, 1)
				}
			}
		}
		for _, t := range each.lead().Tensors {
			own := vector{0: values[t.Weight]}
			all[weightName(each.lead().process, t.Weight)] = sampled{own[0], math.Sqrt(own.dot(own))}
		}
	}
	return all
}

// tensorDistances scales each sample's distance up to its whole tensor. One that a run lacks counts as zero there.
func tensorDistances(baseline, candidate map[string]sampled) (distances []difference.Distance) {
	for _, name := range slices.Compact(sorted(slices.Concat(sortedKeys(baseline), sortedKeys(candidate)))) {
		a, b := baseline[name], candidate[name]
		d := difference.Distance{Name: name, BaselineNorm: a.norm, CandidateNorm: b.norm, Distance: math.Abs(a.norm - b.norm)}
		if len(a.values) == len(b.values) {
			var size, gap float64
			for i, x := range a.values {
				size, gap = math.Hypot(size, x), math.Hypot(gap, x-b.values[i])
			}
			if size > 0 {
				d.Distance = max(d.Distance, gap/size*a.norm)
			}
		}
		distances = append(distances, d)
	}
	return distances
}
