package model

import (
	"math"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// judgeSelfReference looks for a loss that holds the policy to its own scores. It is nil if nothing points to one.
func judgeSelfReference(r *facts.Run, o *objective.Objective) []rule.Verdict {
	// Against itself, every pair's margin is 0.
	isEven := o.Kind == objective.Preference && o.PushesDownAlike()
	own := lists.Find(o.Networks(), func(n *objective.Network) bool { return n.IsPolicy() && !n.Samples })
	if own == nil {
		if !isEven || len(r.Finite) < 3 || !lossIsConstant(r, 0) || !weightsMove(r) {
			return nil
		}
		last := r.Finite[len(r.Finite)-1]
		return selfReference(!r.IsHalf(), last.LastPass().At, last, "The loss is exactly the same at every step, whatever the pairs. So the reference's scores come")
	}
	first := own.Scored[0]
	isNoisy := own.DrawsNoise || first.Batch.Policy.DrawsNoise
	isSuspect := isEven || o.Kind == objective.Preference && isNoisy
	// A policy also scores its tokens for a ratio to its old self, or for a log. Only a name or the loss can tell.
	isCertain := slices.ContainsFunc(r.Lead.Copies.Networks, func(c *record.Copy) bool { return c.SharesWeights && strings.HasPrefix(c.Role, "ref") }) ||
		first.Batch.Pass.NamesReference && (first.Scores.IsRepeated || isSuspect) || isEven && lossIsConstant(r, o.Rounding/100)
	if !isCertain && !isSuspect {
		return nil
	}
	later := lists.Filter(own.Fresh(), func(s objective.Scored) bool { return s.Scores.Digest != own.Digest && s.Batch.Rank == 0 })
	switch {
	case later == nil || own.Compare(later).Differs && !isNoisy:
		return []rule.Verdict{rule.Unchecked("the policy has not moved yet, or the reference's weights are swapped into it")}
	case isCertain:
		return selfReference(true, own.At, later[0].Batch.Step, "Its scores come")
	case isNoisy:
		return selfReference(false, own.At, later[0].Batch.Step, "Dropout hides whether the loss uses this call. If it is the reference, its scores come")
	}
	return []rule.Verdict{rule.Unchecked("the policy scores its own answers, and the pairs' weights are too alike to tell whether that is its reference")}
}

func selfReference(certain bool, at *job.SourceLine, step *facts.Step, opening string) []rule.Verdict {
	return []rule.Verdict{rule.Found(rule.ErrorIf(certain), at, "The reference is the policy itself",
		"%s from the weights that are trained. It follows them, and holds nothing back.\nMake it with copy.deepcopy() before training, or switch the adapter off for its calls.", opening).During(step)}
}

// lossIsConstant is false for a loss near 0, which balanced advantages give.
func lossIsConstant(r *facts.Run, tolerance float64) bool {
	losses := lists.Map(r.FinitePasses(), (*record.Pass).UnscaledLoss)
	return len(losses) > 1 && math.Abs(losses[0]) > 1e-3 && numeric.Near(slices.Min(losses), slices.Max(losses), tolerance)
}

// weightsMove is true if, before the last step, they move by more than a loss in fp32 could round away.
func weightsMove(r *facts.Run) bool {
	updated := lists.FlatMap(r.Finite[:len(r.Finite)-1], func(s *facts.Step) []*record.UpdatedTensor { return s.Lead().Tensors })
	return slices.ContainsFunc(updated, func(t *record.UpdatedTensor) bool {
		before, after := t.Before.Values, t.After.Values
		return len(before) == len(after) && distance(before, after) > 1e-6*math.Sqrt(float64(len(after)))
	})
}
