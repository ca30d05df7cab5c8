package loss

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// unevenWindow finds a step with more or fewer micro-batches than the first, which are divided by the first one's number.
func unevenWindow(r *facts.Run, total totalWeight, tolerance float64) rule.Verdict {
	s := total.step
	first := lists.Find(r.Finite, func(other *facts.Step) bool { return other.Lead().Series == s.Lead().Series })
	own, usual := len(s.Lead().Passes), len(first.Lead().Passes)
	if own == usual || !numeric.Near(total.value, float64(own)/float64(usual), tolerance) {
		return rule.Held
	}
	severity := job.Warning
	if s.LastPass().ByLibrary {
		severity = job.Note
	}
	what := fmt.Sprintf("Step %d has %s, and divides each loss by %d, so its gradient is %.3g times what it should be.", s.Number, english.Plural(own, "micro-batch", "micro-batches"), usual, total.value)
	if own < usual {
		return rule.Found(severity, s.LastPass().At, "A short window of micro-batches is divided as a whole one is", "%s\nAt an epoch's end, divide by the micro-batches that are left.", what)
	}
	return rule.Found(severity, s.LastPass().At, "Micro-batches that are left over join the next epoch's first step", "%s\nTake a step at each epoch's end, or count the micro-batches on through the epochs.", what)
}
