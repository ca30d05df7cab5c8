package page

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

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
	// Bounds run across, and Steps down, at the steps where findings first show.
	Bounds, Steps []rule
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
	metrics := []string{"loss", "eval_loss", "grad_norm"}
	bounds, steps := map[string][]float64{}, map[string][]int{}
	for _, bound := range c.Bounds {
		metrics, bounds[bound.Metric] = append(metrics, bound.Metric), append(bounds[bound.Metric], bound.Value)
	}
	for _, finding := range c.Diagnostics {
		for _, p := range finding.Plots {
			metrics, bounds[p.Metric] = append(metrics, p.Metric), append(bounds[p.Metric], p.Bounds...)
			if p.Step != nil {
				steps[p.Metric] = append(steps[p.Metric], *p.Step)
			}
		}
	}
	var drawn []chart
	for i, metric := range metrics {
		p := report.Plot{Metric: metric, Runs: slices.Sorted(maps.Keys(c.Runs)), Bounds: slices.Compact(slices.Sorted(slices.Values(bounds[metric])))}
		if frame, drawable := p.Frame(c.Runs); drawable && slices.Index(metrics, metric) == i {
			drawn = append(drawn, newChart(frame, p, c.Runs, steps[metric]))
		}
	}
	return drawn
}

func newChart(frame report.Frame, p report.Plot, runs map[string]*report.Run, steps []int) chart {
	c := chart{Frame: frame, Metric: p.Metric}
	for i, name := range p.Runs {
		if curve := runs[name].Curve(p.Metric); len(curve) > 0 {
			c.Lines = append(c.Lines, c.trace(name, i%lineStyles, curve))
		}
	}
	for _, bound := range p.Bounds {
		c.Bounds = append(c.Bounds, rule{c.y(bound), fmt.Sprintf("bound %.5g", bound)})
	}
	for _, step := range steps {
		c.Steps = append(c.Steps, rule{c.x(step), fmt.Sprintf("step %d", step)})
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
