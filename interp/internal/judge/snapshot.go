package judge

import (
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/spec"
)

// Snapshot compares one metric of a run with its recorded values, and returns nil if they agree.
func Snapshot(check spec.Snapshot, metric string, o Outcome, recorded []report.Float) *report.Finding {
	c := newComparison(check.Comparison, metric, o.halfPrecision())
	c.got, c.failOn, c.skipped = o.Series(metric), check.FailOn, o.unsupervised
	c.want = report.Recorded(recorded, c.got)
	detail, step := c.difference()
	if detail == "" {
		return nil
	}
	finding := Finding(check.Location, "The run differs from its snapshot in "+metric, "%s", detail)
	finding.Plots = []report.Plot{{Metric: metric, Runs: []string{o.Name}, Snapshot: recorded, Step: step}}
	return &finding
}
