package model

import (
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
)

func init() {
	rule.Register(rule.Rule{Name: "sees_future", Area: rule.Model, Requires: []facts.Need{facts.Targets}, Check: seesFuture})
}

func seesFuture(r *facts.Run) rule.Verdict {
	// Only a model that is trained on its own input may read both ways.
	if r.Text().Ahead == 0 {
		return rule.Unchecked("%s", facts.NextTokens(r))
	}
	leak := r.Lead.Leaks[record.OfFuture]
	switch outcome, measured := r.JudgeLeak(record.OfFuture); outcome {
	case facts.LeakUnknown:
		return rule.Unchecked("%s", measured)
	case facts.NoLeak:
		return rule.Held
	default:
		return rule.Found(rule.ErrorIf(outcome == facts.Leaks), r.LeakLine(leak), "The model sees later tokens",
			"%s\n%s\nThe loss falls because the model reads its answers, which it cannot do when it generates. "+
				"Mask attention to later positions, as with is_causal=True, and look for anything else that mixes positions.",
			r.DescribeProbe(record.OfFuture, measured), "The row: "+r.Text().Excerpt(leak.IDs, min(leak.Start, len(leak.IDs)-1))).Of(facts.WhereItShows(leak))
	}
}
