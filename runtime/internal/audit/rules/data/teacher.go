package data

import (
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// shiftedTeacher counts where the token that the gradient pushes up most is the teacher's likeliest, there or one position off.
func shiftedTeacher(o *objective.Objective) rule.Verdict {
	teacher, hits := o.References()[0], map[int]int{}
	for _, s := range teacher.Scored {
		for _, p := range s.Measured() {
			likeliest := func(shift int) bool {
				return p+shift >= s.Start && p+shift < s.End && s.Scores.Marks[s.Index(p+shift)] == s.Row.Targets[p]
			}
			// Only a token that fits one of the positions tells them apart. A hard label, or a copy of the input, does not.
			isInText := slices.Contains(s.Row.IDs[p:min(p+2, len(s.Row.IDs))], s.Row.Targets[p])
			if shifts := lists.Filter([]int{-1, 0, 1}, likeliest); len(shifts) == 1 && !isInText && s.Batch.Weights[s.Index(p)] > 0 {
				hits[shifts[0]]++
			}
		}
	}
	const leastHits = 12
	for shift, where := range map[int]string{-1: "before", 1: "after"} {
		if hits[shift] >= leastHits && hits[shift] > 3*(hits[0]+hits[-shift]) {
			return rule.Found(job.Error, teacher.Scored[0].Batch.Pass.At, "The teacher is one position off",
				"At %s, the student is pushed towards what the teacher predicts at the position %s. At %d, it is what the teacher predicts there.\nSlice both models' logits alike.",
				words.Count(hits[shift], "position"), where, hits[0])
		}
	}
	if hits[0] < leastHits || hits[0] < 2*max(hits[-1], hits[1]) {
		return rule.Unchecked("the gradient does not show which of the teacher's positions the student follows")
	}
	return rule.Held
}
