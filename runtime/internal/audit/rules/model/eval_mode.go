/*
# eval_mode

A module is trained while it is in eval mode.

## What it finds

A module that is being trained has its dropout or batch norm switched off. That happens after an evaluation, and after `from_pretrained`, which returns a model in eval mode.

## Why it hurts

Dropout no longer regularises, and batch norm keeps stale statistics. The training loss looks better than it should.

## Example

```python
model.eval()
evaluate(model)
```

Instead:

```python
model.eval()
evaluate(model)
model.train()
```

## When it may be a choice

Single dropouts that are switched off get a warning, and frozen batch norms a note. It is also a note if the script calls `eval()` just before every step, or trains a policy on its own samples, which needs dropout off.
*/

package model

import (
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "eval_mode", Area: rule.Model, Topic: "training mode", Watched: rule.Throughout,
		Requires: []facts.Need{facts.Recorded(record.OfModes)}, Check: evalMode,
	})
}

func evalMode(r *facts.Run) rule.Verdict {
	worst, sawCalls := rule.Held, false
	// A policy's probabilities must be those that it sampled with, and no one calls eval() before every step by accident.
	isMeant := r.LearnsFromSamples() || !slices.ContainsFunc(r.Finite, func(s *facts.Step) bool {
		modules := alwaysSwitchedOff(s.Lead())
		return s.Primary && (modules == nil || slices.ContainsFunc(modules, func(off record.SwitchedOff) bool { return !off.JustSet }))
	})
	for _, s := range r.Finite {
		for rank, own := range s.Ranks {
			sawCalls = sawCalls || slices.ContainsFunc(own.Passes, func(pass *record.Pass) bool { return pass.Calls > 0 })
			worst = rule.Join(worst, describeSwitchedOff(s, rank, alwaysSwitchedOff(own), isMeant))
		}
	}
	if !sawCalls {
		return rule.Unchecked("no module was seen to be called")
	}
	return worst
}

// alwaysSwitchedOff lists the modules that are in eval mode in each pass of a step, around weights that it trains.
func alwaysSwitchedOff(own *facts.RankStep) (modules []record.SwitchedOff) {
	times := map[string]int{}
	for _, pass := range own.Passes {
		seen := map[string]bool{}
		for _, off := range pass.SwitchedOff {
			if seen[off.Module] || !own.MayTrain(off.Weight) {
				continue
			}
			seen[off.Module] = true
			if times[off.Module]++; times[off.Module] == len(own.Passes) {
				modules = append(modules, off)
			}
		}
	}
	return modules
}

func describeSwitchedOff(s *facts.Step, rank int, modules []record.SwitchedOff, isMeant bool) rule.Verdict {
	if len(modules) == 0 {
		return rule.Held
	}
	var names, effects []string
	// A script may freeze a backbone's batch norms, or switch off single dropouts.
	isCertain := false
	for _, off := range modules {
		names, effects = append(names, off.Module), append(effects, off.Effect)
		isCertain = isCertain || off.WithModel || off.WithParent && off.Effect == "dropout"
	}
	severity := rule.ErrorIf(isCertain)
	if isMeant || !isCertain && !slices.Contains(effects, "dropout") {
		severity = job.Note
	}
	return rule.Found(severity, modules[0].At, "A module is trained in eval mode",
		"At %s, that switches off %s in %s.\nCall model.train() before training, and again after each evaluation. from_pretrained returns a model in eval mode.",
		s.When(rank), english.WordSeries(lists.SortedSet(effects), "and"), words.Listed(names)).During(s, rank).Of(job.Subjects{Modules: names})
}
