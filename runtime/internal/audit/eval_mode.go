package audit

import (
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

func evalMode(r *Run) verdict {
	worst, sawCalls := held, false
	for _, s := range r.sound {
		for rank, own := range s.ranks {
			sawCalls = sawCalls || slices.ContainsFunc(own.passes, func(pass *record.Pass) bool { return pass.Calls > 0 })
			worst = gravest(worst, describeSwitchedOff(s, rank, alwaysSwitchedOff(own)))
		}
	}
	if !sawCalls {
		return unchecked("no module was seen to be called")
	}
	return worst
}

// alwaysSwitchedOff lists the modules that are in eval mode in each pass of a step, around weights that it trains.
func alwaysSwitchedOff(own *rankStep) (modules []record.SwitchedOff) {
	members, times := own.members(), map[string]int{}
	for _, pass := range own.passes {
		seen := map[string]bool{}
		for _, off := range pass.SwitchedOff {
			if seen[off.Module] || members[off.Weight] == nil && own.process.Engine == "" {
				continue
			}
			seen[off.Module] = true
			if times[off.Module]++; times[off.Module] == len(own.passes) {
				modules = append(modules, off)
			}
		}
	}
	return modules
}

func describeSwitchedOff(s *step, rank int, modules []record.SwitchedOff) verdict {
	if len(modules) == 0 {
		return held
	}
	var names, effects []string
	// A script may freeze a backbone's batch norms, or switch off single dropouts.
	isCertain := false
	for _, off := range modules {
		names, effects = append(names, off.Module), append(effects, off.Effect)
		isCertain = isCertain || off.WithModel || off.WithParent && off.Effect == "dropout"
	}
	return found(errorIf(isCertain), modules[0].At, "A module is trained in eval mode",
		"At %s, that switches off %s in %s.\nCall model.train() before training, and again after each evaluation. from_pretrained returns a model in eval mode.",
		s.when(rank), english.WordSeries(slices.Compact(sorted(effects)), "and"), listed(names))
}
