package loss

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// counts are what a step's loss may be divided by.
type counts struct{ answers, withPrompts, withPadding, positions float64 }

// judgeDivisor needs advantages with a standard deviation of 1 in each group, which make the divisor show.
func judgeDivisor(o *objective.Objective) rule.Verdict {
	var steps []*objective.Step
	var divisors []float64
	for _, s := range o.Steps {
		if divisor := divisorOf(s, o.Rounding); s.IsFresh && divisor > 0 {
			steps, divisors = append(steps, s), append(divisors, divisor)
		}
	}
	all := lists.Map(steps, countsOf)
	equals := func(count func(counts) float64) bool {
		// The deviation is taken over all of a group's rows, or over one fewer.
		return len(steps) > 1 && slices.ContainsFunc([]float64{1, math.Sqrt(1 - 1/float64(o.GroupSize))}, func(factor float64) bool {
			return slices.EqualFunc(divisors, all, func(divisor float64, c counts) bool { return numeric.Near(factor*divisor, count(c), 0.005+o.Rounding) })
		})
	}
	what, count := "the prompts' tokens too", func(c counts) float64 { return c.withPrompts }
	switch {
	case equals(func(c counts) float64 { return c.answers }):
		return rule.Held
	case equals(count):
	case equals(func(c counts) float64 { return c.positions }):
		what, count = "prompts and padding too", func(c counts) float64 { return c.positions }
	// Dr. GRPO divides by a constant length on purpose.
	case equals(func(c counts) float64 { return c.withPadding }) && slices.ContainsFunc(all, func(c counts) bool { return c.withPadding != all[0].withPadding }):
		what, count = "padding too", func(c counts) float64 { return c.withPadding }
	default:
		return rule.Unchecked("the advantages' own scale hides what the loss is divided by")
	}
	return rule.Found(job.Warning, steps[0].LastPass().At, "The loss is divided by tokens that are not trained",
		"At step %d the answers have %.0f tokens, and the divisor is %.0f. It counts %s, so the gradient's size depends on their length.\nDivide by the sum of the loss's mask.",
		steps[0].Number, all[0].answers, count(all[0]), what).During(steps[0].Step)
}

// divisorOf is 0 unless several groups show the same.
func divisorOf(s *objective.Step, rounding float64) float64 {
	var divisors []float64
	reading := s.Readings()[0]
	for _, g := range lists.Filter(s.Groups, func(g objective.Group) bool {
		return objective.BalanceOf(reading.Of(g), rounding) == objective.Balanced
	}) {
		size := math.Sqrt(numeric.Mean(lists.Map(g, func(a *objective.Answer) float64 { return a.Weight * a.Weight })))
		divisors = append(divisors, float64(len(s.Ranks))/size/s.Gradient.Scale())
	}
	if len(divisors) < 2 || !numeric.Near(slices.Max(divisors), slices.Min(divisors), 0.01+rounding) {
		return 0
	}
	return numeric.Median(divisors)
}

func countsOf(s *objective.Step) (c counts) {
	longest := map[*facts.MicroBatch]int{}
	for _, a := range s.Answers {
		longest[a.Batch] = max(longest[a.Batch], a.Length())
	}
	for _, a := range s.Answers {
		c.answers, c.withPrompts = c.answers+float64(a.Length()), c.withPrompts+float64(len(a.IDs()))
		c.withPadding, c.positions = c.withPadding+float64(longest[a.Batch]), c.positions+float64(a.Batch.Length-1)
	}
	return c
}
