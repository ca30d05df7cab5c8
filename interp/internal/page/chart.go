package page

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/interp/internal/report"
)

// The plotting area, in the units of the SVG's view box. page.html draws the margins around it.
const (
	chartWidth  = 300
	chartHeight = 130
	lineStyles  = 6
)

// chart overlays one metric of all the runs of a case.
type chart struct {
	report.Frame
	Metric string
	Lines  []line
	// Bounds run across, and Step down, where a finding first shows.
	Bounds []rule
	Step   *rule
}

type line struct {
	Run   string
	Style int
	// Path joins the finite points, and Dots marks those that have no neighbour to join.
	Path, Dots string
}

type rule struct {
	At    float64
	Label string
}

// charts draws the losses and gradient norm, and any other metric that a check names.
func charts(c *report.Case) []chart {
	var plots []*report.Plot
	plotOf := func(metric string) *report.Plot {
		i := slices.IndexFunc(plots, func(p *report.Plot) bool { return p.Metric == metric })
		if i < 0 {
			i, plots = len(plots), append(plots, &report.Plot{Metric: metric, Runs: slices.Sorted(maps.Keys(c.Runs))})
		}
		return plots[i]
	}
	for _, metric := range []string{"loss", "eval_loss", "grad_norm"} {
		plotOf(metric)
	}
	for _, bound := range c.Bounds {
		plotOf(bound.Metric).Bounds = append(plotOf(bound.Metric).Bounds, bound.Value)
	}
	for _, finding := range c.Diagnostics {
		for _, shown := range finding.Plots {
			p := plotOf(shown.Metric)
			p.Bounds, p.Step = append(p.Bounds, shown.Bounds...), cmp.Or(p.Step, shown.Step)
			if p.Snapshot == nil {
				p.Snapshot = shown.Snapshot
			}
		}
	}
	var drawn []chart
	for _, p := range plots {
		if frame, drawable := p.Frame(c.Runs); drawable {
			drawn = append(drawn, newChart(frame, *p, c.Runs))
		}
	}
	return drawn
}

func newChart(frame report.Frame, p report.Plot, runs map[string]*report.Run) chart {
	c := chart{Frame: frame, Metric: p.Metric}
	for i, series := range p.Series(runs) {
		if len(series.Points) > 0 {
			c.Lines = append(c.Lines, c.trace(series.Name, i%lineStyles, series.Points))
		}
	}
	for _, bound := range lists.SortedSet(p.Bounds) {
		c.Bounds = append(c.Bounds, rule{c.y(bound), fmt.Sprintf("bound %.5g", bound)})
	}
	if p.Step != nil {
		c.Step = &rule{c.x(*p.Step), fmt.Sprintf("step %d", *p.Step)}
	}
	return c
}

func (c chart) trace(run string, style int, curve []report.Point) line {
	var path, dots strings.Builder
	joined := func(i int) bool { return i >= 0 && i < len(curve) && curve[i].Finite() }
	for i, point := range curve {
		if !point.Finite() {
			continue
		}
		command := "M"
		if joined(i - 1) {
			command = "L"
		} else if !joined(i + 1) {
			fmt.Fprintf(&dots, "M%g %gh0", c.x(point.Step), c.y(point.Value))
		}
		fmt.Fprintf(&path, "%s%g %g", command, c.x(point.Step), c.y(point.Value))
	}
	return line{Run: run, Style: style, Path: path.String(), Dots: dots.String()}
}

func (c chart) x(step int) float64      { return math.Round(c.Across(step)*chartWidth*10) / 10 }
func (c chart) y(value float64) float64 { return math.Round(c.Down(value)*chartHeight*10) / 10 }
