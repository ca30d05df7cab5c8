/*
# wrong_advantage

A prompt's rows are not weighed against each other, or get another prompt's weights.

## What it finds

An *advantage* is a row's reward less a baseline. In GRPO and RLOO the baseline comes from the *group* of rows that share a prompt, so a group's advantages add up to 0. trainspec reads them from the gradient, and finds:

- advantages that add up to 0 over other sets of rows than the groups, as after a `view` with its axes swapped;
- advantages that lie on other rows than their rewards, or have the opposite sign. This needs a variable with `reward` in its name;
- a baseline that counts rows which are not trained, such as truncated ones;
- groups whose rows are all the same;
- no advantage in any watched step, and a ratio whose gradient cancels because neither side is detached.

## Why it hurts

The model is pushed towards easy prompts or random rows, and not towards better answers. The reward may still rise for a while.

## Example

The rows of each prompt lie next to each other.

```python
grouped = rewards.view(GROUP, PROMPTS)
```

Instead:

```python
grouped = rewards.view(PROMPTS, GROUP)
```

## When it may be a choice

A baseline from a critic or from the whole batch is not judged, and a step of equal rewards raises no alarm. Some recipes keep truncated rows in the baseline on purpose, so that is a warning.
*/

package objective

import (
	"cmp"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "wrong_advantage", Area: rule.Objective, Topic: "advantages",
		AppliesTo: []facts.Need{isPolicyGradient}, Requires: []facts.Need{objective.Seen}, Check: wrongAdvantage,
	})
}

func wrongAdvantage(r *facts.Run) rule.Verdict {
	o := objective.Of(r)
	if v := withoutSignal(r, o); !v.Holds() {
		return v
	}
	steps := lists.Filter(o.Steps, func(s *objective.Step) bool { return s.IsFresh && s.GroupSize() > 1 })
	if v := crossedGroups(o, steps); v.Findings != nil {
		return v
	} else if v := againstRewards(o, steps); v.Findings != nil {
		return v
	}
	var balanced int
	var lopsided []objective.Group
	for _, s := range steps {
		balances, _ := s.Balances(o.Rounding)
		for i, g := range s.Groups {
			switch balances[i] {
			case objective.Unbalanced:
				lopsided = append(lopsided, g)
			case objective.Balanced:
				balanced++
			}
		}
	}
	isUntrained := func(a *objective.Answer) bool { return a.Trained == nil }
	hasGaps := func(a *objective.Answer) bool {
		return a.IsFlat() && a.Trained[len(a.Trained)-1]-a.First > 2*len(a.Trained)
	}
	switch {
	case steps == nil:
		return rule.Unchecked("no step has several rows for each of its prompts")
	case lopsided != nil && slices.ContainsFunc(o.Answers, hasGaps):
		return rule.Unchecked("the loss trains only some of each answer's tokens")
	case balanced == 0 || slices.ContainsFunc(lopsided, func(g objective.Group) bool { return !slices.ContainsFunc(g, isUntrained) }):
		return rule.Unchecked("the baseline does not come from each prompt's rows alone")
	case lopsided == nil:
		return rule.Held
	}
	left := lists.Find(lopsided[0], isUntrained)
	return rule.Found(job.Warning, left.Batch.Pass.At, "The baseline counts rows that are not trained",
		"In %s, some row has no gradient, and the others' advantages do not add up to 0. In all other groups they do.\n%s\n"+
			"Leave masked rows out of the mean, or their low rewards make every other row look good.",
		words.Count(len(lopsided), "group"), r.Text().Show(left.Row, left.End-1)).During(left.Batch.Step, left.Batch.Rank).ExplainedBy("eos_unsupervised")
}

func withoutSignal(r *facts.Run, o *objective.Objective) rule.Verdict {
	groups, first := o.Groups(), o.Answers[0]
	switch {
	case slices.ContainsFunc(r.Lead.Passes, func(pass *record.Pass) bool { return pass.Cancels }) && !slices.ContainsFunc(o.Steps[0].Answers, (*objective.Answer).IsWeighed):
		return rule.Found(job.Error, first.Batch.Pass.At, "The advantages do not reach the gradient",
			"The loss subtracts a tensor from itself, with neither side detached, so the ratio of probabilities has no gradient.\nDetach the old log-probabilities.")
	case len(groups) > 1 && !slices.ContainsFunc(groups, func(g objective.Group) bool { return !g.AreAlike() }):
		return rule.Found(job.Warning, cmp.Or(sampledAt(first), first.Batch.Pass.CalledAt), "The rows of each group are all the same",
			"That holds for all %d groups, so no answer can be better than another.\n%s\nSample each row by itself, at a temperature above 0 and with a seed of its own.",
			len(groups), r.Text().Show(first.Row, first.First+1))
	case groups == nil || o.WithoutSignal() < len(groups):
		return rule.Held
	case len(o.Steps) < 3:
		return rule.Unchecked("no answer has an advantage")
	}
	return rule.Found(job.Warning, first.Batch.Pass.At, "No answer has an advantage",
		"In all %d groups of %d steps the rows differ, and none gets more weight than another. Their rewards seem to be equal.\n"+
			"Check that the reward function can tell these answers apart, or start with easier prompts.", len(groups), len(o.Steps))
}

func sampledAt(a *objective.Answer) *job.SourceLine {
	if a.Sampled == nil {
		return nil
	}
	return a.Sampled.Rollout.At
}
