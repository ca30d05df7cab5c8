package audit

import (
	"fmt"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// summariseObjective gives the figures that specs can assert on, and lists those that the run does not show.
func summariseObjective(r *facts.Run) (summary job.ObjectiveSummary, unmeasured []string) {
	if objective.Seen(r) != "" {
		return summary, []string{"objective"}
	}
	o := objective.Of(r)
	summary.Name, summary.GroupSize = string(o.Kind), o.GroupSize
	if groups := len(o.Groups()); o.Kind == objective.PolicyGradient && groups > 0 {
		summary.NoSignalShare = float64(o.WithoutSignal()) / float64(groups)
	} else {
		unmeasured = append(unmeasured, "objective.no_signal_share")
	}
	if gap := o.Gap(); o.Kind == objective.PolicyGradient && gap.Tokens > 0 && numeric.IsFinite(gap.Nats) {
		summary.SamplerGap = gap.Nats
	} else {
		unmeasured = append(unmeasured, "objective.sampler_gap")
	}
	return summary, unmeasured
}

// describeObjective has nothing to say of a plain cross entropy.
func describeObjective(r *facts.Run) []string {
	o := objective.Of(r)
	if objective.Seen(r) != "" || o.Kind == objective.CrossEntropy || o.Kind == objective.Other {
		return nil
	}
	parts := []string{"objective: " + strings.ReplaceAll(string(o.Kind), "_", " ")}
	if o.Kind == objective.PolicyGradient && o.GroupSize > 1 {
		parts = append(parts, fmt.Sprintf("%s of %d rows", words.Count(len(o.Groups()), "group"), o.GroupSize), fmt.Sprintf("%d of them with no signal", o.WithoutSignal()))
	}
	if temperature, isKnown := o.Temperature(); isKnown && temperature != 1 {
		parts = append(parts, fmt.Sprintf("at temperature %.2g", temperature))
	}
	if o.References() != nil {
		parts = append(parts, map[bool]string{true: "with a teacher", false: "with a reference"}[o.Kind == objective.Distillation])
	}
	lines := []string{strings.Join(parts, ", ")}
	if gap := o.Gap(); o.Kind == objective.PolicyGradient && gap.Tokens > 0 {
		how := map[bool]string{true: "measured", false: "estimated"}[gap.Fitted == nil]
		lines = append(lines, fmt.Sprintf("sampler: %.3f nats per token from the policy, %s on %s", gap.Nats, how, words.Count(gap.Tokens, "token")))
	}
	return lines
}
