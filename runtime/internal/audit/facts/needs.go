package facts

import (
	"cmp"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// Need is some evidence that a rule cannot do without. It says why a run lacks that, or is "".
type Need func(*Run) string

// AllOf gives the reason of the first that is not met.
func AllOf(needs ...Need) Need {
	return func(r *Run) string {
		for _, need := range needs {
			if reason := need(r); reason != "" {
				return reason
			}
		}
		return ""
	}
}

func unless(isMet bool, reason string) string {
	if isMet {
		return ""
	}
	return reason
}

// Recorded needs collectors to have followed every rank to the end.
func Recorded(collectors ...record.Collector) Need {
	return func(r *Run) (reason string) {
		for _, p := range r.Processes() {
			for _, c := range collectors {
				reason = cmp.Or(reason, p.Gaps[c])
			}
		}
		return reason
	}
}

// FiniteStep needs a step before any number ceased to be finite.
func FiniteStep(r *Run) string { return unless(len(r.Finite) > 0, "no step has finite numbers") }

// BackwardPasses needs the gradients to come from some.
func BackwardPasses(r *Run) string {
	return unless(len(r.Lead.Passes) > 0, "the gradients do not come from backward()")
}

// Targets needs a model that is trained on its own tokens, at some distance.
func Targets(r *Run) string {
	t := r.Text()
	return cmp.Or(Recorded(record.OfTokens)(r), unless(len(t.Batches) > 0, "no model was seen to predict tokens"),
		unless(SupervisedIn(RowsOf(t.Batches)) > 0, "no token is supervised"), unless(t.Ahead >= 0, "this is not next-token training"))
}

// NextTokens needs the targets to be right too.
func NextTokens(r *Run) string {
	return cmp.Or(Targets(r), unless(r.Text().Ahead == 1, "the targets are not the next tokens"))
}

// TokenWeights needs a cross entropy, whose gradient shows how much each token weighs.
func TokenWeights(r *Run) string { return cmp.Or(Targets(r), r.Text().whyNoWeights) }

// These are reasons that several rules give.
const (
	OneStep    = "only one step was seen"
	NoRowsSeen = "the model's inputs were not seen"
	NoPacks    = "no row holds several samples"
	NotProbed  = "the script ended before it could be probed"
)
