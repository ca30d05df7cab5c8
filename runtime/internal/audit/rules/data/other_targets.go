package data

import (
	"cmp"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// otherTargets holds wrong_target's checks that do not need next tokens.
func otherTargets(r *facts.Run) rule.Verdict {
	worst := rule.Join(reservedTargets(r), rowsWithoutTargets(r))
	for _, c := range r.Contrasts() {
		if c.ForeignTargets > 0.9 {
			worst = rule.Join(worst, rule.Found(job.Error, c.Function.At, "A rank's targets are the rows of another rank",
				"The classes of this cross entropy are %d rows that were gathered from all ranks, and each of this rank's rows is trained to pick one of another rank's.\nAdd the rank times the rows of one rank to the targets.", c.GatheredRows))
		}
	}
	for _, e := range r.Experiments() {
		if noise := e.Trace.UnseenNoise; noise != nil {
			worst = rule.Join(worst, rule.Found(job.Error, cmp.Or(noise.At, e.At), "The target is noise that the model was never given",
				"The target comes straight from %s(), and the model's input is mixed with another draw. The best that the model can do is to give 0.\nDraw the noise once, and use it for both.", noise.Name))
		}
	}
	return worst
}

func reservedTargets(r *facts.Run) rule.Verdict {
	t := r.Text()
	if !t.FitsTargets() {
		return rule.Held
	}
	for _, row := range facts.RowsOf(t.Batches) {
		for p, target := range row.Targets {
			at, where := row.Batch.Pass.CalledAt, func() string { return t.Show(row, min(p+max(t.Ahead, 0), len(row.IDs)-1)) }
			if kind := t.Placeholders[target]; kind != "" {
				return rule.Found(job.Error, at, "A placeholder is a target",
					"%s only stands for a part of some %s. It is easy to predict, so the loss looks lower than it is.\n%s\nSet its labels to -100.", t.Quote(target), kind, where()).During(row.Batch.Step, row.Batch.Rank)
			}
			if t.Mask != nil && target == *t.Mask && t.Ahead == 0 && row.IDs[p] == target {
				return rule.Found(job.Error, at, "The mask token is a target",
					"Where the input is %s, the model is trained to give that again, and not the token that it hides.\n%s\nClone the ids for the labels before you mask them.", t.Quote(target), where()).During(row.Batch.Step, row.Batch.Rank)
			}
		}
	}
	return rule.Held
}

// rowsWithoutTargets leaves out the losses that rightly give some rows no gradient.
func rowsWithoutTargets(r *facts.Run) rule.Verdict {
	t := r.Text()
	if facts.NextTokens(r) != "" || facts.TokenWeights(r) != "" || r.LearnsFromSamples() {
		return rule.Held
	}
	samples, longest := lists.FlatMap(facts.RowsOf(t.Batches), (*facts.Row).Samples), 0
	for _, s := range samples {
		longest = max(longest, len(s.IDs()))
	}
	cut := lists.Filter(samples, func(s facts.Sample) bool {
		return len(s.IDs()) == longest && s.Row.Batch.Pass.Labelled && !slices.ContainsFunc(lists.Range(s.Start, longest), s.Row.Trains)
	})
	if 2*len(cut) <= len(samples) {
		return rule.Held
	}
	first := cut[0].Row
	return rule.Found(job.Error, first.Batch.Pass.CalledAt, "Most rows lose their whole answer to truncation",
		"%d of %s are cut at %d tokens, and have no supervised token left. The model learns only from the short ones.\n%s\nRaise the length limit, cut the prompts and not the answers, or leave those rows out.",
		len(cut), words.Count(len(samples), "row"), longest, t.Show(first, cut[0].End-1)).During(first.Batch.Step, first.Batch.Rank)
}
