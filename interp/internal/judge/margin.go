package judge

import (
	"fmt"
	"math"

	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/spec"
)

// safeMargin, in standard deviations, is missed by about one seed in 700 if the spread is normal.
const safeMargin = 3

// Margin sums up one inequality over two or more seeds. The finding is a warning if the bound is likely to flake.
func Margin(measured []spec.Margin) (report.Margin, *report.Finding) {
	// Measuring from the first slack gives equal slacks exactly no spread.
	origin, n := measured[0].Slack, float64(len(measured))
	var shift, variance float64
	for _, m := range measured {
		shift += (m.Slack - origin) / n
	}
	for _, m := range measured {
		deviation := m.Slack - origin - shift
		variance += deviation * deviation / (n - 1)
	}
	margin := report.Margin{Expression: measured[0].Expression, Seeds: len(measured), Mean: origin + shift, StdDev: math.Sqrt(variance)}
	if math.Abs(margin.Mean) >= safeMargin*margin.StdDev {
		return margin, nil
	}
	finding := Finding(measured[0].Location, "This bound may flake", "%s.\nA margin of %d or more is safe.", DescribeMargin(margin), safeMargin)
	finding.Severity = spec.Warning
	return margin, &finding
}

// DescribeMargin puts a margin into words.
func DescribeMargin(m report.Margin) string {
	if m.StdDev == 0 {
		return fmt.Sprintf("%s has the same slack, %.3g, on all %d seeds", m.Expression, m.Mean, m.Seeds)
	}
	return fmt.Sprintf("%s has a margin of %.1f standard deviations (%.3g ± %.2g over %d seeds)", m.Expression, m.Mean/m.StdDev, m.Mean, m.StdDev, m.Seeds)
}
