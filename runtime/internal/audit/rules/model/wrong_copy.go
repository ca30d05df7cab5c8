/*
# wrong_copy

An average, reference, teacher or target network is the model itself, or does not follow it as it should.

## What it finds

trainspec looks for networks that have the shapes of a trained one, and that no optimiser trains. It takes what they are for from the script's names, such as `ema_model` or `target_net`. It finds:

- a copy that is no copy, because it shares its weights with the trained network;
- an average of the weights (EMA) that is used or saved, but has never moved;
- an average that keeps less than half of its old value at each step, because `decay` and `1 - decay` are swapped. The same goes for a batch norm whose `momentum` is above 0.5;
- an average that starts from other random weights than the model's.

In [reinforcement learning, preference training and distillation](../objectives.md), it knows a reference or a teacher by its calls on the trained tokens. It finds one that moves or runs with dropout, and a reference that is the policy itself or does not start equal to it.

A policy may also score its own answers just for a log. So it counts as its own reference only if the script names it so, or if a preference loss stays the same whatever the pairs.

## Why it hurts

Training does not read an average, so the loss is the same. But the average is what gets evaluated and shipped. A target network that is the trained one no longer steadies the targets.

## Example

```python
ema = model
```

Instead:

```python
ema = copy.deepcopy(model).requires_grad_(False)
```

## When it may be a choice

An average may start only after some steps, and a network may serve as its own teacher, so most of these are warnings. A decay that starts low and rises is a warmup, and raises no alarm. A copy that has not moved is not checked, unless the script uses it as an average.
*/

package model

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "wrong_copy", Area: rule.Model, Topic: "averages and fixed copies",
		Requires: []facts.Need{facts.Recorded(record.OfCopies)}, Check: wrongCopy,
	})
}

var averages = []string{"ema", "avg", "average", "averaged"}

func wrongCopy(r *facts.Run) rule.Verdict {
	copies := r.Lead.Copies
	if copies == nil {
		return rule.Unchecked(facts.NotProbed)
	}
	references := judgeReferences(r)
	worst := rule.Join(append(references, swappedMomenta(r, copies.Momenta))...)
	for _, c := range copies.Networks {
		worst = rule.Join(worst, judgeCopy(r, c).Of(job.Subjects{Modules: []string{c.Name}}))
	}
	if len(copies.Networks)+len(copies.Momenta)+len(references) == 0 {
		return rule.DoesNotApply("no copy of a trained network was found")
	}
	return worst
}

func swappedMomenta(r *facts.Run, momenta map[string]record.Number) rule.Verdict {
	names := lists.Filter(words.SortedKeys(momenta), func(name string) bool { return momenta[name] > 0.5 && momenta[name] < 1 })
	if names == nil || len(r.Lead.Passes) == 0 {
		return rule.Held
	}
	return rule.Found(job.Warning, r.Lead.Passes[0].CalledAt, "A batch norm's running statistics follow only the latest batch",
		"The momentum of %s is %.3g. In PyTorch that is the weight of the new batch, and in Keras that of the old average.\nUse %.3g.",
		words.Listed(names), momenta[names[0]], 1-momenta[names[0]]).Of(job.Subjects{Modules: names})
}

func judgeCopy(r *facts.Run, c *record.Copy) rule.Verdict {
	at, isAverage := cmp.Or(c.At, r.Finite[0].Lead().At), slices.Contains(averages, c.Role)
	last, usedAfter := len(c.Values)-1, max(c.CalledAfter, c.SavedAfter)
	switch {
	// A reference is often the policy itself, with its adapter switched off.
	case c.SharesWeights && (usedAfter == 0 || c.Role == "" || strings.HasPrefix(c.Role, "ref")):
		return rule.Held
	case c.SharesWeights:
		return rule.Found(rule.ErrorIf(isAverage && c.SavedAfter > 0 && isWrittenBetweenSteps(r)), at, "A copy shares its weights with the trained network",
			"%s is the trained network under another name, so it cannot lag behind it.\nMake it with copy.deepcopy().", c.Name)
	case last < 2 || numeric.EqualBits(c.Followed[0], c.Followed[last]):
		return rule.Unchecked("too few steps were seen to judge how %s follows the trained network", c.Name)
	case !numeric.EqualBits(c.Values[0], c.Values[last]):
		return judgeDecay(c, at)
	case isAverage && numeric.IsHalf(c.DType):
		return rule.Found(job.Warning, at, "An average of the weights never moves",
			"%s stays exactly the same for %d steps. It is kept in %s, which rounds small updates away.\nKeep it in fp32.", c.Name, last, numeric.ShortDType(c.DType))
	case isAverage && usedAfter > 0:
		return rule.Found(job.Warning, at, "An average of the weights never moves",
			"%s is used after step %d, but has stayed exactly as it began.\nUnless it is meant to start later, update it in place, as with lerp_(). An assignment to a loop's variable changes nothing.", c.Name, usedAfter)
	case isAverage:
		return rule.Unchecked("%s has not moved yet", c.Name)
	}
	return rule.Held
}

func isWrittenBetweenSteps(r *facts.Run) bool {
	return slices.ContainsFunc(r.Finite, func(s *facts.Step) bool {
		return s.Previous != nil && len(s.Lead().Tensors) > 0 && len(s.Previous.Lead().Tensors) > 0 &&
			!numeric.EqualBits(s.Previous.Lead().Tensors[0].After.Values, s.Lead().Tensors[0].Before.Values)
	})
}

func judgeDecay(c *record.Copy, at *job.SourceLine) rule.Verdict {
	var decays []float64
	for step := 1; step < len(c.Values); step++ {
		if decay, fits := fitDecay(c.Values[step-1], c.Values[step], c.Followed[step]); fits {
			decays = append(decays, decay)
		}
	}
	if len(decays) < 2 {
		return rule.Held
	}
	// A decay of 0 is a plain copy.
	if low, high := slices.Min(decays), slices.Max(decays); low > 2e-4 && high < 0.5 && numeric.Near(low, high, 0.1) {
		return rule.Found(job.Warning, at, "An average keeps almost nothing of its past",
			"At each step, %s keeps %.2g of its old value, and takes %.3g from the trained network.\nThe two factors seem to be swapped: the old value should get the larger one.", c.Name, high, 1-high)
	}
	if distance(c.Values[0], c.Followed[0]) > 0.5*distance(c.Followed[0], make(record.Floats, len(c.Followed[0]))) && slices.Min(decays) > 0.5 {
		return rule.Found(job.Warning, at, "An average starts from other weights than the trained network's",
			"%s follows the trained network with a decay of %.4g, but starts far from it, so it holds mostly random weights for about %.0f steps.\nCopy the weights into it first, with load_state_dict().",
			c.Name, decays[0], 1/(1-decays[0]))
	}
	return rule.Held
}

// fitDecay solves after = decay × before + (1 − decay) × followed.
func fitDecay(before, after, followed record.Floats) (decay float64, fits bool) {
	gap, move := numeric.Vector{}, numeric.Vector{}
	gap.Add(0, followed, 1)
	gap.Add(0, before, -1)
	move.Add(0, after, 1)
	move.Add(0, before, -1)
	share, residual := move.Fit(gap)
	return 1 - share, residual < 0.1 && share > 0 && share < 1.001 && !numeric.EqualBits(before, after)
}

func distance(a, b record.Floats) (sum float64) {
	for i := range a {
		sum += math.Pow(float64(a[i]-b[i]), 2)
	}
	return math.Sqrt(sum)
}
