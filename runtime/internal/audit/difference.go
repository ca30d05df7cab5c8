package audit

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/internal/compare/difference"
	"github.com/trainspec/trainspec/runtime/job"
)

// Difference says where two watched runs part at a step, counted from 1.
func Difference(baseline, candidate *facts.Run, number int) (job.Difference, error) {
	// A run that resumes has only the steps after its checkpoint.
	before := max(stepsBefore(baseline), stepsBefore(candidate))
	shared := func(r *facts.Run) []*facts.Step { return reported(r)[min(before-stepsBefore(r), len(reported(r))):] }
	a, b, i := shared(baseline), shared(candidate), number-1-before
	if i < 0 || i >= min(len(a), len(b)) {
		return job.Difference{}, fmt.Errorf("step %d was not watched in both runs", number)
	}
	ours, theirs := baseline.Text().RowKeys(a[i].Ranks...), candidate.Text().RowKeys(b[i].Ranks...)
	if ours == nil || theirs == nil {
		return job.Difference{}, fmt.Errorf("at step %d, %s", number, facts.NoRowsSeen)
	}
	d := job.Difference{Batches: differentRows(baseline, candidate, a, b, before, number)}
	d.Unrestored = unrestored(baseline, candidate)
	if d.Batches == "" {
		d.Weights = difference.Worst(tensorDistances(weightsAt(baseline, a[i]), weightsAt(candidate, b[i])))
		d.Tensors = difference.Worst(tensorDistances(gradientsAt(baseline, a[i]), gradientsAt(candidate, b[i])))
	}
	return d, nil
}

// unrestored takes the runs to meet where their weights are the same, or else at the candidate's own count of steps.
func unrestored(baseline, candidate *facts.Run) (sentences []string) {
	steps := facts.PrimarySteps(baseline.Steps)
	if candidate.Job.ResumeFrom == "" || baseline.Job.ResumeFrom != "" {
		return nil
	}
	next := lists.Find(steps[1:], func(s *facts.Step) bool {
		return len(difference.Worst(tensorDistances(weightsAt(baseline, s), weightsAt(candidate, candidate.Steps[0])))) == 0
	})
	if before := stepsBefore(candidate); before > 0 && before < len(steps) {
		next = steps[before]
	} else if next == nil {
		return nil
	}
	for _, each := range (facts.Resume{Saver: baseline, Resumed: candidate, Next: next}).Unrestored(baseline) {
		sentences = append(sentences, fmt.Sprintf("Resuming does not restore %s. %s", each.What, each.Evidence))
	}
	return sentences
}

// differentRows also looks at the steps before, whose rows have left their mark on the weights.
// a and b are the runs' steps after the first `before`.
func differentRows(baseline, candidate *facts.Run, a, b []*facts.Step, before, number int) string {
	var allOurs, allTheirs []string
	for i := range min(len(a), len(b)) {
		allOurs, allTheirs = append(allOurs, baseline.Text().RowKeys(a[i].Ranks...)...), append(allTheirs, candidate.Text().RowKeys(b[i].Ranks...)...)
	}
	for i := range number - before {
		ours, theirs := baseline.Text().RowKeys(a[i].Ranks...), candidate.Text().RowKeys(b[i].Ranks...)
		switch {
		case slices.Equal(words.Sorted(ours), words.Sorted(theirs)):
			if labels := differentLabels(baseline, candidate, a[i], b[i], before+i+1); labels != "" {
				return labels
			}
		case slices.Equal(words.Sorted(allOurs), words.Sorted(allTheirs)):
			return fmt.Sprintf("the runs take the same %s, only in another order, from step %d on", words.Count(len(allOurs), "row"), before+i+1)
		default:
			others := slices.DeleteFunc(slices.Clone(theirs), func(key string) bool { return slices.Contains(ours, key) })
			return fmt.Sprintf("the rows differ from step %d on, where the baseline has %d, and the candidate %d, of which %d are others%s",
				before+i+1, len(ours), len(theirs), len(others), example(candidate.Text(), b[i], others))
		}
	}
	return ""
}

func example(t *facts.Text, s *facts.Step, keys []string) string {
	for _, each := range t.SamplesOf(s.Ranks...) {
		if ids := each.IDs(); slices.Contains(keys, fmt.Sprint(ids)) {
			return ", such as " + t.Quote(ids[:min(len(ids), 2*facts.TokensAround)]...)
		}
	}
	return ""
}

func differentLabels(baseline, candidate *facts.Run, a, b *facts.Step, number int) string {
	if ours, theirs := baseline.Text().SupervisedAt(a), candidate.Text().SupervisedAt(b); ours != theirs {
		return fmt.Sprintf("step %d has the same rows, but other labels: %s against %d", number, words.Count(ours, "supervised token"), theirs)
	}
	return ""
}

// sampled is a sample of a tensor, with the norm of all of it.
type sampled struct {
	values []float64
	norm   float64
}

func gradientsAt(r *facts.Run, s *facts.Step) map[string]sampled {
	all := map[string]sampled{}
	for _, each := range together(r, s) {
		for weight, values := range each.Gradient.Values {
			if p := each.Lead().Process; weight < len(p.Weights) {
				all[facts.WeightName(p, weight)] = sampled{values, each.Gradient.Norms[weight]}
			}
		}
	}
	return all
}

func weightsAt(r *facts.Run, s *facts.Step) map[string]sampled {
	all := map[string]sampled{}
	for _, each := range together(r, s) {
		values := each.WeightsBefore()
		for _, t := range each.Lead().Tensors {
			own := numeric.Vector{0: values[t.Weight]}
			all[facts.WeightName(each.Lead().Process, t.Weight)] = sampled{own[0], math.Sqrt(own.Dot(own))}
		}
	}
	return all
}

// tensorDistances scales each sample's distance up to its whole tensor. One that a run lacks counts as zero there.
func tensorDistances(baseline, candidate map[string]sampled) (distances []difference.Distance) {
	for _, name := range lists.SortedSet(slices.Concat(words.SortedKeys(baseline), words.SortedKeys(candidate))) {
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
