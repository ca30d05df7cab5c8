package judge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// Equivalent compares two runs, and returns a finding for each way in which they differ.
// It passes over the metrics that Unmeasured reports.
func Equivalent(check spec.Equivalence, baseline, candidate Outcome) []report.Finding {
	var findings []report.Finding
	if difference := cmp.Or(baseline.Result.TokenDifference, candidate.Result.TokenDifference); difference != "" {
		findings = append(findings, Finding(check.Location, "The runs differ in their tokens", "%s", difference))
	}
	shared := shareSteps([2]Outcome{baseline, candidate})
	for _, metric := range check.Metrics {
		if !baseline.Measured(metric) || !candidate.Measured(metric) {
			continue
		}
		c := newComparison(check.Comparison, metric, baseline.halfPrecision() || candidate.halfPrecision())
		c.want, c.got = shared.series(0, baseline, metric), shared.series(1, candidate, metric)
		c.skipped = func(step int) bool { return baseline.unsupervised(step) && candidate.unsupervised(step) }
		detail, step := c.difference()
		if detail == "" {
			detail = c.drift(*cmp.Or(check.Drift, new(c.rtol/2)))
		}
		if detail != "" {
			finding := Finding(check.Location, "The runs differ in "+metric, "%s", detail)
			finding.Plots = []report.Plot{{Metric: metric, Runs: []string{baseline.Name, candidate.Name}, Step: step}}
			findings = append(findings, finding)
		}
	}
	return findings
}

// Compared names the curves that Equivalent holds against each other by their step numbers.
func Compared(check spec.Equivalence, baseline, candidate Outcome) (plots []report.Plot) {
	for _, run := range []Outcome{baseline, candidate} {
		if resumed := run.Result.Resumption; resumed != nil && resumed.Unnumbered {
			return nil
		}
	}
	for _, metric := range check.Metrics {
		if report.IsCurve(metric) && baseline.Measured(metric) && candidate.Measured(metric) {
			plots = append(plots, report.Plot{Metric: metric, Runs: []string{baseline.Name, candidate.Name}})
		}
	}
	return plots
}

// DescribeDifference puts into words where two runs part at a step. tokensDiffer is set if one of them tokenised otherwise.
func DescribeDifference(d job.Difference, step int, tokensDiffer bool) string {
	text := fmt.Sprintf("At step %d both runs take the same batches.", step)
	if d.Batches != "" {
		text = fmt.Sprintf("At step %d the batches differ: %s", step, d.Batches)
	} else if tokensDiffer {
		text = fmt.Sprintf("At step %d both runs take the same samples, but Python tokenises or masks some samples otherwise.", step)
	}
	text = strings.Join(append(slices.Clone(d.Unrestored), text), "\n")
	switch {
	case len(d.Weights) > 0:
		text += "\n" + describeTensors("They start it from different weights. These", d.Weights)
	case len(d.Tensors) == 0 && d.Batches == "":
		return text + "\nNo tensor's gradient differs there."
	}
	if len(d.Tensors) > 0 {
		text += "\n" + describeTensors("These gradients", d.Tensors)
	}
	return text
}

func describeTensors(subject string, tensors []job.TensorDifference) string {
	lines := []string{subject + " differ most (relative distance; candidate's norm ÷ baseline's):"}
	for _, tensor := range tensors {
		lines = append(lines, fmt.Sprintf("  %s: %.2g; %.4g", tensor.Name, tensor.Relative, tensor.NormRatio))
	}
	return strings.Join(lines, "\n")
}
