package facts

import (
	"fmt"
	"math"
	"regexp"

	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// LeakOutcome is what a probe for a leak showed.
type LeakOutcome int

const (
	LeakUnknown LeakOutcome = iota
	NoLeak
	Leaks
	// LeaksInExperts may be meant: experts with a capacity drop tokens by what else the batch holds.
	leaksInExperts
)

var ExpertsName = regexp.MustCompile(`(?i)moe|expert|router`)

// JudgeLeak tells a leak from rounding. Experts' products change shape with the routing, so even outputs that do
// not leak may differ in their last bits. The text says what was measured, or why nothing was.
func (r *Run) JudgeLeak(probe record.Collector) (LeakOutcome, string) {
	leak := r.Lead.Leaks[probe]
	switch {
	case leak == nil && r.Lead.Gaps[probe] != "":
		return LeakUnknown, r.Lead.Gaps[probe]
	case leak == nil && !r.Lead.Finished:
		return LeakUnknown, NotProbed
	case leak == nil:
		return LeakUnknown, "no row has a supervised token with others after it"
	case leak.Distance == 0:
		return NoLeak, "the predictions stay exactly the same"
	case !numeric.IsFinite(float64(leak.Distance)):
		return LeakUnknown, "the model's outputs are not finite"
	}
	rounding, first := 2e-5, firstMovement(leak)
	if r.IsHalf() {
		rounding = 2e-2
	}
	inExperts := ExpertsName.MatchString(first.Module + first.Kind)
	switch distance := float64(leak.Distance); {
	case float64(first.Distance) > rounding && inExperts:
		return leaksInExperts, describeLeak(leak)
	case float64(first.Distance) > rounding:
		return Leaks, describeLeak(leak)
	case distance < 5*rounding && (inExperts || !r.IsHalf()):
		return NoLeak, fmt.Sprintf("the predictions move by %.2g, which is rounding", distance)
	}
	return LeakUnknown, fmt.Sprintf("the predictions move by %.2g, which cannot be told from rounding in %s", leak.Distance, r.Precision())
}

func firstMovement(leak *record.Leak) record.Movement {
	if len(leak.Moved) == 0 {
		return record.Movement{Distance: leak.Distance}
	}
	return leak.Moved[0]
}

func describeLeak(leak *record.Leak) string {
	text := fmt.Sprintf("the predictions move by a relative %.2g", leak.Distance)
	if leak.ByGradient {
		text = fmt.Sprintf("a share of %.2g of the predictions' gradient reaches those tokens", leak.Distance)
	}
	if first := firstMovement(leak); first.Module != "" {
		text += fmt.Sprintf(". It first shows in the output of %s (%s)", first.Module, first.Kind)
	}
	return text
}

// LeakLine is where the first module that moved is called.
func (r *Run) LeakLine(leak *record.Leak) *job.SourceLine {
	if at := firstMovement(leak).At; at != nil || len(r.Text().Batches) == 0 {
		return at
	}
	return r.Text().Batches[0].Pass.CalledAt
}

// DescribeProbe says what a probe that has answered changed, and then what JudgeLeak measured.
func (r *Run) DescribeProbe(probe record.Collector, measured string) string {
	leak := r.Lead.Leaks[probe]
	if probe == record.OfFuture {
		return fmt.Sprintf("When a row's tokens from position %d on are changed, then before that position %s.", leak.Start, measured)
	}
	return fmt.Sprintf("When a row's first %s are changed, then in the samples after them %s.", words.Count(leak.End, "token"), measured)
}

// WhereItShows is the first module whose output moved.
func WhereItShows(leak *record.Leak) job.Subjects {
	return job.Subjects{Modules: []string{firstMovement(leak).Module}}
}

// IsOnlyThroughSummary is true for a leak that stops when each summary of the whole row is held still.
func IsOnlyThroughSummary(leak *record.Leak) bool {
	return leak.Direct.Or(math.Inf(1)) < 1e-3*float64(leak.Distance)
}
