package audit

import (
	"fmt"
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

const gradientRule = "wrong_gradient"

// gradientTolerance is how far a backward pass may be from finite differences.
const gradientTolerance = 0.02

// trialOutcome is what finite differences say of a slope.
type trialOutcome int

const (
	inconclusive trialOutcome = iota
	agrees
	disagrees
)

// judgeTrial believes finite differences only if those of several sizes agree with each other.
func judgeTrial(t record.Trial) (outcome trialOutcome, estimate float64) {
	var estimates []float64
	for _, e := range t.Estimates {
		if near(float64(t.Claimed), float64(e), gradientTolerance) {
			return agrees, float64(e)
		}
		estimates = append(estimates, float64(e))
	}
	if estimate = median(estimates); len(estimates) >= 3 && slices.Max(estimates)-slices.Min(estimates) < math.Abs(estimate-float64(t.Claimed))/4 {
		return disagrees, estimate
	}
	return inconclusive, estimate
}

func wrongGradient(r *Run) verdict {
	if r.lead.Gradients == nil {
		return unchecked(notProbed)
	}
	checks := r.lead.Gradients.Checks
	standIn := slices.IndexFunc(checks, func(c record.GradientCheck) bool { return c.StandsIn })
	worst := held
	for _, check := range checks {
		switch v := judgeGradientCheck(check); {
		case check.StandsIn:
		case check.IsModel && v.finding != nil && standIn >= 0:
			worst = gravest(worst, unchecked("the backward of %s stands in for a gradient, on purpose", checks[standIn].Name))
		case check.IsModel && v.finding != nil && noGradient(r).isAlarm():
			worst = gravest(worst, unchecked("some tensors get no gradient"))
		default:
			worst = gravest(worst, v)
		}
	}
	if worst.gravity() == 0 && !slices.ContainsFunc(checks, func(c record.GradientCheck) bool { return c.IsModel }) {
		return unchecked("the model cannot be run again in fp32 on one rank; %s agreed with finite differences", count(len(checks), "custom autograd function"))
	}
	return worst
}

func judgeGradientCheck(check record.GradientCheck) verdict {
	if check.Unchecked != "" {
		return unchecked("%s: %s", check.Name, check.Unchecked)
	}
	var wrong []string
	outcomes := map[string]trialOutcome{}
	for _, trial := range check.Trials {
		outcome, estimate := judgeTrial(trial)
		if outcome == disagrees && outcomes[trial.Subject] != disagrees {
			wrong = append(wrong, fmt.Sprintf("%s (%.3g times)", trial.Subject, float64(trial.Claimed)/estimate))
		}
		outcomes[trial.Subject] = max(outcomes[trial.Subject], outcome)
	}
	switch {
	case wrong != nil && check.IsModel:
		return found(job.Warning, check.At, "The model's gradient is not that of its outputs",
			"Against finite differences, the slope that backward gives is off for %s.\n"+
				"That is right for a straight-through estimator or a stop-gradient. Otherwise look for a detach(), a write to .data, a gradient hook, "+
				"checkpointing that draws other dropout masks when it recomputes, or a fused attention kernel that loses digits.", listed(wrong))
	case wrong != nil:
		return found(job.Error, check.At, "A backward pass disagrees with its forward pass",
			"Against finite differences of %s's forward, the slope that its backward gives is off for %s.\nThe loss is right, so nothing else shows this. "+
				"Mend the backward, and test it with torch.autograd.gradcheck.", check.Name, listed(wrong))
	}
	for _, subject := range sortedKeys(outcomes) {
		if outcomes[subject] == inconclusive {
			return unchecked("%s: finite differences are too noisy for %s", check.Name, subject)
		}
	}
	return held
}
