package judge

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/spec"
)

// Explains reports whether a mutant of the native run has the other's curves up to a step. Since the tolerances of
// half precision are wide, it must also close nine tenths of the gap at the place where the runs first part.
func Explains(check spec.Equivalence, mutant, native, other Outcome, parting report.Plot, lastStep int) bool {
	closes := false
	for _, metric := range check.Metrics {
		if !report.IsCurve(metric) || !mutant.Measured(metric) || !other.Measured(metric) {
			continue
		}
		c := newComparison(check.Comparison, metric, native.halfPrecision() || other.halfPrecision())
		c.skipped = mutant.unsupervised
		ours, unmutated := mutant.Series(metric).Points, native.Series(metric).Points
		for _, got := range other.Series(metric).Points {
			atStep := func(p report.Point) bool { return p.Step == got.Step }
			i, k := slices.IndexFunc(ours, atStep), slices.IndexFunc(unmutated, atStep)
			switch {
			case got.Step > lastStep || i < 0 || k < 0:
			case !c.agree(ours[i], got):
				return false
			case metric == parting.Metric && got.Step == *parting.Step:
				closes = math.Abs(got.Value-ours[i].Value) < math.Abs(got.Value-unmutated[k].Value)/10
			}
		}
	}
	return closes
}
