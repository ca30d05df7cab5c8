// Package judge turns results into findings: the default guards, and the comparison of two runs.
package judge

import (
	"fmt"

	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// Outcome is a finished run, under the name that the test gives it.
type Outcome struct {
	Name   string
	Job    job.Job
	Result *job.Result
}

func (o Outcome) curve(metric string) []report.Point { return report.NewRun(o.Result).Curve(metric) }

func (o Outcome) halfPrecision() bool {
	isHalf := func(precision string) bool { return precision == "bf16" || precision == "fp16" }
	return isHalf(o.Result.Precision) || isHalf(o.Job.WeightsPrecision)
}

// unsupervised reports whether the step, counted from 1, had no token to learn from.
func (o Outcome) unsupervised(step int) bool {
	return step >= 1 && step <= len(o.Result.SupervisedTokens) && o.Result.SupervisedTokens[step-1] == 0
}

// Finding makes an error at a place.
func Finding(at *spec.Location, summary, detail string, args ...any) report.Finding {
	return report.Finding{Diagnostic: spec.Diagnostic{Severity: spec.Error, Summary: summary, Detail: fmt.Sprintf(detail, args...), Location: at}}
}
