package page

import (
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/spec"
)

// grid lays out a test's cases. Its last axis runs across, and each combination of the others is a row.
type grid struct {
	Across  string
	Columns []string
	Rows    []gridRow
}

type gridRow struct {
	Label string
	// Cells has nil where a case is excluded, or not in this report.
	Cells []*report.Case
}

// newGrid is nil for a test without axes.
func newGrid(cases []*report.Case) *grid {
	if slices.ContainsFunc(cases, func(c *report.Case) bool { return len(c.Axes) == 0 }) {
		return nil
	}
	last := func(c *report.Case) spec.Axis { return c.Axes[len(c.Axes)-1] }
	g := &grid{Across: last(cases[0]).Name}
	// Several matrix blocks may have different axes.
	heading := func(c *report.Case) string { return strings.TrimPrefix(describe(last(c)), g.Across+"=") }
	columns := map[string]int{}
	for i, column := range report.Group(cases, heading) {
		columns[heading(column[0])] = i
		g.Columns = append(g.Columns, heading(column[0]))
	}
	rowLabel := func(c *report.Case) string { return describe(c.Axes[:len(c.Axes)-1]...) }
	for _, members := range report.Group(cases, rowLabel) {
		row := gridRow{Label: rowLabel(members[0]), Cells: make([]*report.Case, len(g.Columns))}
		for _, c := range members {
			row.Cells[columns[heading(c)]] = c
		}
		g.Rows = append(g.Rows, row)
	}
	return g
}

func describe(axes ...spec.Axis) string {
	return strings.Join(lists.Map(axes, spec.Axis.String), ", ")
}
