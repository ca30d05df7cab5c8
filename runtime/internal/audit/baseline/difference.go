package baseline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// difference puts one step's into words. Each of its stages gives nil if that is the same in both runs.
type difference struct {
	*comparison
	index    int
	step     *facts.Step
	old, new Step
	// effects and causes are nil if noise could not be measured. doubt says why the numbers may differ in right runs.
	effects, causes *job.TensorComparison
	doubt           error
}

// first goes through the stages in the order in which data flows.
func (d difference) first() (*facts.Departure, error) {
	exact := cmp.Or(d.tensors(), d.settings())
	switch {
	// One token's loss may hide in the noise.
	case d.effects != nil && d.effects.Outcome == job.Agree && (d.old.Supervised == d.new.Supervised || d.masks() == nil):
		return exact, nil
	case d.doubt != nil && exact != nil:
		return exact, nil
	case d.doubt != nil:
		return nil, d.doubt
	case d.effects.Outcome == job.Differ:
		return cmp.Or(d.rows(), d.masks(), d.tokenWeights(), d.tensors(), d.start(), d.layer(), d.gradients(), d.settings(), d.update()), nil
	}
	if found := cmp.Or(d.rows(), d.masks(), d.tokenWeights(), exact, d.start()); found != nil {
		return found, nil
	}
	return nil, errors.New("the runs are not the same to the last digits, and " + d.effects.DescribeNoise())
}

func (d difference) found(what string, origin record.Origin, evidence string, args ...any) *facts.Departure {
	return &facts.Departure{Step: d.step, What: what, Origin: origin, Evidence: fmt.Sprintf(evidence, args...)}
}

// leastCause is above the error with which a gradient shows a token's weight.
const leastCause = 2e-3

func (d difference) cause(name string) *job.TensorDistance {
	beyond := d.causes.Beyond(job.LogProbability)
	if i := slices.IndexFunc(beyond, func(t job.TensorDistance) bool { return t.Name == name && t.Distance > leastCause }); i >= 0 {
		return &beyond[i]
	}
	return nil
}

func (d difference) samples() []facts.Sample { return d.run.Text().SamplesOf(d.step.Ranks...) }

func (d difference) rows() *facts.Departure {
	if d.old.Rows == nil || d.new.Rows == nil || slices.Equal(d.old.Rows, d.new.Rows) {
		if t := d.cause(inputs); t != nil {
			return d.found("its rows", record.CollatorOrigin, "The numbers that the model is given are off by a relative %.2g, and their norm is %.3g times the record's.", t.Distance, t.NormRatio)
		}
		return nil
	}
	others := lists.Filter(d.samples(), func(s facts.Sample) bool { return !slices.Contains(d.old.Rows, digest(s.IDs())) })
	found := d.found("its rows", record.CollatorOrigin, "The record has %s, and this run %d, of which %d are others.", words.Count(len(d.old.Rows), "sample"), len(d.new.Rows), len(others))
	if others != nil {
		ids := others[0].IDs()
		found.Evidence += fmt.Sprintf(" One has %s, and starts with %s.", words.Count(len(ids), "token"), d.run.Text().Quote(ids[:min(len(ids), 2*facts.TokensAround)]...))
	}
	return found
}

func (d difference) masks() *facts.Departure {
	if !slices.Equal(d.old.Rows, d.new.Rows) || slices.Equal(d.old.Masks, d.new.Masks) {
		return nil
	}
	found := d.found("the tokens that are trained", record.CollatorOrigin, "The rows are the same. The record has %s, and this run %d.", words.Count(d.old.Supervised, "supervised token"), d.new.Supervised)
	if d.old.Supervised == d.new.Supervised {
		found.Evidence = "The rows are the same, and as many tokens are supervised, but not the same ones, or not with the same targets."
	}
	t := d.run.Text()
	for _, s := range d.samples() {
		trained := lists.Filter(lists.Range(s.Start, s.End-s.Start), s.Row.Trains)
		if trained != nil && !slices.Contains(d.old.Masks, maskOf(s, t.FitsTargets())) {
			next := func(position int) int { return min(position+max(0, t.Ahead), s.End-1) }
			found.Evidence += fmt.Sprintf(" One row is now trained from %s up to and including %s.",
				t.Excerpt(s.IDs(), next(trained[0])-s.Start), t.Quote(s.Row.IDs[next(trained[len(trained)-1])]))
			break
		}
	}
	return found
}

func (d difference) tokenWeights() *facts.Departure {
	t := d.cause(tokenWeights)
	// Where a weight depends on the model's output, as in preference training, any change of the model moves it.
	if t == nil || facts.CrossEntropy(d.run) != "" && cmp.Or(d.start(), d.layer()) != nil {
		return nil
	}
	return d.found("the weights of its tokens", record.LossOrigin, "The same tokens are trained. Their weights in the loss are off by a relative %.2g, and are %.3g times as large.", t.Distance, t.NormRatio)
}

func (d difference) tensors() *facts.Departure {
	old, current := d.comparison.old.trained(d.index), d.comparison.new.trained(d.index)
	added := lists.Filter(words.SortedKeys(current), func(tensor string) bool { return old[tensor] == nil })
	gone := lists.Filter(words.SortedKeys(old), func(tensor string) bool { return current[tensor] == nil })
	var parts []string
	if added != nil {
		parts = append(parts, fmt.Sprintf("Only this run trains %s.", words.Listed(added)))
	}
	if gone != nil {
		parts = append(parts, fmt.Sprintf("Only the record trains %s.", words.Listed(gone)))
	}
	if parts == nil {
		return nil
	}
	found := d.found("the tensors that are trained", record.OptimizerOrigin, "%s", strings.Join(parts, " "))
	found.Tensors = lists.SortedSet(lists.Map(slices.Concat(added, gone), nameOf))
	return found
}

// numbers lists the tensors of a kind that are beyond the noise.
func (d difference) numbers(c *job.TensorComparison, kind job.TensorKind, what string, origin record.Origin, before string) *facts.Departure {
	beyond := c.Beyond(kind)
	if beyond == nil {
		return nil
	}
	found := d.found(what, origin, "%s\n%s", before, c.Table(kind))
	found.Tensors = lists.Filter(lists.Map(beyond, func(t job.TensorDistance) string { return t.Name }), func(name string) bool { return name != clipping })
	return found
}

func (d difference) start() *facts.Departure {
	return d.numbers(d.causes, job.Weight, "the weights that it starts from", record.CallOrigin, "Look at the seed, at what is loaded, and at how weights are initialised.")
}

func (d difference) layer() *facts.Departure {
	beyond := d.causes.Beyond(job.Activation)
	for _, name := range d.comparison.new.Layers {
		if t := lists.Find(beyond, func(t job.TensorDistance) bool { return t.Name == name }); t.Name != "" {
			found := d.found("a layer's output", record.CallOrigin, "The first module to give another output is %s: %s.", name, t.Describe())
			found.Modules = []string{name}
			return found
		}
	}
	return nil
}

func (d difference) gradients() *facts.Departure {
	if beyond := d.effects.Beyond(job.Gradient); len(beyond) == 1 && beyond[0].Name == clipping {
		return d.found("its clipping", record.StepOrigin, "The gradients are the same, but clipping leaves a norm of %.4g, and in the record %.4g.", d.new.ClippedNorm, d.old.ClippedNorm)
	}
	return d.numbers(d.effects, job.Gradient, "its gradients", record.LossOrigin, "No difference was seen before the loss. Look at the labels, the loss and the backward pass.")
}

func (d difference) settings() *facts.Departure {
	old, current := d.comparison.old.trained(d.index), d.comparison.new.trained(d.index)
	changed := map[string][]string{}
	for _, tensor := range d.comparison.new.Tensors {
		for name, value := range current[tensor] {
			if was, ok := old[tensor][name]; ok && !numeric.Near(value, was, 1e-6) {
				change := fmt.Sprintf("%s is %.6g, and in the record %.6g", name, value, was)
				changed[change] = append(changed[change], nameOf(tensor))
			}
		}
	}
	if len(changed) == 0 {
		return nil
	}
	found, changes := d.found("the optimiser's settings", record.OptimizerOrigin, ""), words.SortedKeys(changed)
	for _, change := range changes[:min(len(changes), words.NamesListed)] {
		found.Evidence += fmt.Sprintf("\nFor %s, %s.", words.Listed(changed[change]), change)
	}
	found.Evidence, found.Tensors = found.Evidence[1:], lists.SortedSet(lists.FlatMap(changes, func(change string) []string { return changed[change] }))
	return found
}

func (d difference) update() *facts.Departure {
	before := "The gradients and the settings are the same, but the weights move otherwise."
	if d.old.Optimizer != d.new.Optimizer {
		before = fmt.Sprintf("The optimiser is %s, and in the record %s.", d.new.Optimizer, d.old.Optimizer)
	}
	return cmp.Or(d.numbers(d.effects, job.Update, "its update", record.StepOrigin, before), d.numbers(d.effects, job.Weight, "the weights that it starts from", record.CallOrigin, "They are not those of the record."))
}
