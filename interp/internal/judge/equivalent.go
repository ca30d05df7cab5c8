package judge

import (
	"cmp"
	"fmt"
	"math"

	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/spec"
)

// Equivalent compares two runs, and returns a finding for each metric on which they differ.
func Equivalent(check spec.Equivalence, baseline, candidate Outcome) []report.Finding {
	var findings []report.Finding
	for _, metric := range check.Metrics {
		c := comparison{
			metric: metric, baseline: baseline, candidate: candidate,
			want: baseline.curve(metric), got: candidate.curve(metric),
			tolerance: toleranceFor(check, metric, baseline.halfPrecision() || candidate.halfPrecision()),
		}
		if detail, step := c.difference(); detail != "" {
			finding := Finding(check.Location, "The runs differ in "+metric, "%s", detail)
			finding.Plots = []report.Plot{{Metric: metric, Runs: []string{baseline.Name, candidate.Name}, Step: step}}
			findings = append(findings, finding)
		}
	}
	return findings
}

type tolerance struct{ rtol, atol, drift float64 }

func toleranceFor(check spec.Equivalence, metric string, half bool) tolerance {
	rtol := *cmp.Or(check.RTol, new(defaultRTol(metric, half)))
	return tolerance{rtol: rtol, atol: *cmp.Or(check.ATol, new(defaultATol(metric))), drift: *cmp.Or(check.Drift, new(rtol/2))}
}

func defaultATol(metric string) float64 {
	if metric == "learning_rate" {
		return 1e-12 // 1e-6 is a tenth of a usual rate
	}
	return 1e-6
}

func defaultRTol(metric string, half bool) float64 {
	switch {
	case metric == "supervised_tokens":
		return 0
	case metric == "grad_norm" && half:
		return 1e-1
	case metric == "grad_norm":
		return 1e-3
	case half && metric != "learning_rate":
		return 1e-2
	}
	return 1e-4
}

// comparison holds one metric of two runs.
type comparison struct {
	metric              string
	baseline, candidate Outcome
	want, got           []report.Point
	tolerance
}

type pair struct{ want, got float64 }

// difference describes how the curves differ, or is "". The step is the first that differs, if one does.
func (c comparison) difference() (string, *int) {
	if len(c.want) != len(c.got) {
		return fmt.Sprintf("%q has %d values of %s, and %q has %d.", c.baseline.Name, len(c.want), c.metric, c.candidate.Name, len(c.got)), nil
	}
	var finite []pair
	first := -1
	for i, want := range c.want {
		got := c.got[i]
		if want.Finite() && got.Finite() {
			finite = append(finite, pair{want.Value, got.Value})
		}
		if first < 0 && !c.agree(want, got) {
			first = i
		}
	}
	switch {
	case first >= 0:
		return c.describeStep(c.want[first], c.got[first]) + c.describeRatio(finite), &c.want[first].Step
	case finite == nil:
		return fmt.Sprintf("Neither run has a finite value of %s, so there is nothing to compare. metrics says which results are compared.", c.metric), nil
	}
	return c.describeDrift(finite), nil
}

func (c comparison) agree(want, got report.Point) bool {
	switch {
	case want.Step != got.Step:
		return false
	case want.Finite() && got.Finite():
		return math.Abs(got.Value-want.Value) <= c.atol+c.rtol*math.Abs(want.Value)
	case want.Finite() || got.Finite():
		return false
	}
	// Both runs skipped the step: for fp16's loss scaling, or for want of labels.
	return c.metric == "grad_norm" || c.metric == "loss" && c.baseline.unsupervised(want.Step) && c.candidate.unsupervised(got.Step)
}

func (c comparison) describeStep(want, got report.Point) string {
	if want.Step != got.Step {
		return fmt.Sprintf("%q has a value at step %d, where %q has one at step %d.", c.baseline.Name, want.Step, c.candidate.Name, got.Step)
	}
	text := fmt.Sprintf("They first differ at step %d: %q has %.7g and %q has %.7g.", want.Step, c.baseline.Name, want.Value, c.candidate.Name, got.Value)
	if want.Finite() && got.Finite() && want.Value != 0 {
		text += fmt.Sprintf("\nThat is a relative difference of %.2g, where rtol is %g.", math.Abs(got.Value/want.Value-1), c.rtol)
	}
	return text
}

// describeRatio points out a constant factor, the mark of a sum divided by the wrong count.
func (c comparison) describeRatio(pairs []pair) string {
	const steadiness = 0.02 // of the ratio's distance from 1, or of the ratio itself
	low, high := math.Inf(1), math.Inf(-1)
	for _, p := range pairs {
		if p.want != 0 || p.got != 0 {
			low, high = min(low, p.got/p.want), max(high, p.got/p.want)
		}
	}
	ratio := (low + high) / 2
	if constant := high-low < steadiness*min(math.Abs(ratio-1), math.Abs(ratio)); !constant || len(pairs) < 2 {
		return ""
	}
	return fmt.Sprintf("\nThe ratio is constant: %q is %.4g times %q at every step.", c.candidate.Name, ratio, c.baseline.Name)
}

// describeDrift catches a bias that hides within each step's tolerance.
func (c comparison) describeDrift(pairs []pair) string {
	var difference, size float64
	for _, p := range pairs {
		difference += (p.got - p.want) / float64(len(pairs))
		size += math.Abs(p.want) / float64(len(pairs))
	}
	if math.Abs(difference) <= c.atol+c.drift*size {
		return ""
	}
	return fmt.Sprintf("Every step is within rtol, but %q is off to one side: its mean signed difference from %q is %+.2g, relative, where drift is %g.",
		c.candidate.Name, c.baseline.Name, difference/size, c.drift) + c.describeRatio(pairs)
}
