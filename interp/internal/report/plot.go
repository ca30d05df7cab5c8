package report

import "math"

// Plot names the curves of one metric.
type Plot struct {
	Metric string   `json:"metric"`
	Runs   []string `json:"runs"`
	// Snapshot holds recorded values for the first run's steps.
	Snapshot []Float   `json:"snapshot,omitempty"`
	Bounds   []float64 `json:"bounds,omitempty"`
	// Step is where the problem first shows, if it has such a place.
	Step *int `json:"step,omitempty"`
}

// Series is a named curve.
type Series struct {
	Name   string
	Points []Point
}

// Point is a metric's value after a step.
type Point struct {
	Step  int
	Value float64
}

// Finite reports whether the value is neither NaN nor infinite.
func (p Point) Finite() bool { return !math.IsNaN(p.Value) && !math.IsInf(p.Value, 0) }

// Series lists the plot's curves.
func (p Plot) Series(runs map[string]*Run) []Series {
	var all []Series
	for _, name := range p.Runs {
		all = append(all, Series{name, runs[name].Curve(p.Metric)})
	}
	if p.Snapshot != nil && all != nil {
		all = append(all, Recorded(p.Snapshot, all[0]))
	}
	return all
}

// Recorded lays a snapshot's values over the steps of a live curve, and over those after it.
func Recorded(values []Float, live Series) Series {
	recorded, step := Series{Name: "snapshot"}, 0
	for i, value := range values {
		if step++; i < len(live.Points) {
			step = live.Points[i].Step
		}
		recorded.Points = append(recorded.Points, Point{step, float64(value)})
	}
	return recorded
}
