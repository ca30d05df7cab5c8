package audit

import (
	"fmt"
	"regexp"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// leakOutcome is what a probe for a leak showed.
type leakOutcome int

const (
	leakUnknown leakOutcome = iota
	noLeak
	leaks
	// leaksInExperts may be meant: experts with a capacity drop tokens by what else the batch holds.
	leaksInExperts
)

const notProbed = "the script ended before it could be probed"

var expertsName = regexp.MustCompile(`(?i)moe|expert|router`)

// judgeLeak tells a leak from rounding. Experts' products change shape with the routing, so even outputs that do
// not leak may differ in their last bits. The text says what was measured, or why nothing was.
func (r *Run) judgeLeak(leak *record.Leak) (leakOutcome, string) {
	switch {
	case leak == nil && !r.lead.Finished:
		return leakUnknown, notProbed
	case leak == nil:
		return leakUnknown, "no row has a supervised token with others after it"
	case leak.Unchecked != "":
		return leakUnknown, leak.Unchecked
	case leak.Distance == 0:
		return noLeak, "the predictions stay exactly the same"
	case !isFinite(float64(leak.Distance)):
		return leakUnknown, "the model's outputs are not finite"
	}
	rounding, first := 2e-5, firstMovement(leak)
	if r.isHalf() {
		rounding = 2e-2
	}
	inExperts := expertsName.MatchString(first.Module + first.Kind)
	switch distance := float64(leak.Distance); {
	case float64(first.Distance) > rounding && inExperts:
		return leaksInExperts, describeLeak(leak)
	case float64(first.Distance) > rounding:
		return leaks, describeLeak(leak)
	case distance < 5*rounding && (inExperts || !r.isHalf()):
		return noLeak, fmt.Sprintf("the predictions move by %.2g, which is rounding", distance)
	}
	return leakUnknown, fmt.Sprintf("the predictions move by %.2g, which cannot be told from rounding in %s", leak.Distance, r.precision())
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

// leakLine is where the first module that moved is called.
func (r *Run) leakLine(leak *record.Leak) *job.SourceLine {
	if at := firstMovement(leak).At; at != nil || len(r.text.batches) == 0 {
		return at
	}
	return r.text.batches[0].pass.CalledAt
}
