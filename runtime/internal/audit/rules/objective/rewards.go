package objective

import (
	"iter"
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// againstRewards holds the rows' weights against the advantages that the script's own rewards should give.
func againstRewards(o *objective.Objective, steps []*objective.Step) rule.Verdict {
	var misplaced, reversed []*objective.Step
	for _, s := range lists.Filter(steps, func(s *objective.Step) bool { return len(s.Ranks) == 1 }) {
		var isRight, isMisplaced, isReversed bool
		for weights, expected := range pairings(s) {
			scale, residual := numeric.Scale(expected, weights)
			isRight, isReversed = isRight || numeric.Correlation(expected, weights) > 0.9, isReversed || scale < 0 && residual < 0.1
			slices.Sort(weights)
			expected = slices.Sorted(slices.Values(expected))
			scale, residual = numeric.Scale(expected, weights)
			// Two values are also those of any other rewards with as many ones.
			isMisplaced = isMisplaced || scale > 0 && residual < 0.01+o.Rounding && len(slices.Compact(expected)) > 2
		}
		switch {
		case isRight:
			return rule.Held
		case isReversed:
			reversed = append(reversed, s)
		case isMisplaced:
			misplaced = append(misplaced, s)
		}
	}
	switch {
	case len(reversed) > 1:
		return rule.Found(job.Error, reversed[0].LastPass().At, "The worse answers are pushed up",
			"In each group, the rows with a higher reward are made less likely.\nThe optimiser lowers the loss, so that must be minus the advantage times the log-probability.").During(reversed[0].Step)
	case len(misplaced) > 1:
		return rule.Found(job.Error, misplaced[0].LastPass().At, "The advantages lie on other rows than their rewards",
			"The rows' weights are the advantages that the script's rewards give, but in another order.\nWherever the rows are reshaped, sorted or shuffled, do the same to the advantages.").During(misplaced[0].Step)
	}
	return rule.Held
}

// pairings yields the weights and the expected advantages, for each way of reading either.
func pairings(s *objective.Step) iter.Seq2[[]float64, []float64] {
	return func(yield func(weights, expected []float64) bool) {
		for _, answers := range [][]*objective.Answer{s.Answers, s.InSampledOrder()} {
			for _, rewards := range lists.Filter(s.LastPass().Rewards, func(each []record.Number) bool { return len(each) == len(answers) }) {
				for _, expected := range advantagesOf(rewards, answers, s.Groups) {
					for _, reading := range s.Readings() {
						if !yield(lists.Map(answers, func(a *objective.Answer) float64 { return reading[a].Value }), expected) {
							return
						}
					}
				}
			}
		}
	}
}

// advantagesOf gives them as they are, and over each group's standard deviation.
func advantagesOf(rewards []record.Number, answers []*objective.Answer, groups []objective.Group) [][]float64 {
	plain, standard := make([]float64, len(answers)), make([]float64, len(answers))
	for _, g := range groups {
		rows := lists.Map(g, func(a *objective.Answer) int { return slices.Index(answers, a) })
		centred := numeric.Centred(lists.Map(rows, func(row int) float64 { return float64(rewards[row]) }))
		deviation := math.Sqrt(numeric.Mean(lists.Map(centred, func(x float64) float64 { return x * x })))
		for i, row := range rows {
			plain[row], standard[row] = centred[i], centred[i]/(deviation+1e-4)
		}
	}
	return [][]float64{plain, standard}
}
