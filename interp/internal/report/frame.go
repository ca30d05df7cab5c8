package report

import "math"

// Frame is the span of steps and values that a plot covers.
type Frame struct {
	FirstStep, LastStep int
	Low, High           float64
}

// Frame spans the plot's finite points and its bounds. It reports false if there is no curve with a finite point.
func (p Plot) Frame(runs map[string]*Run) (Frame, bool) {
	f := Frame{FirstStep: math.MaxInt, Low: math.Inf(1), High: math.Inf(-1)}
	for _, series := range p.Series(runs) {
		for _, point := range series.Points {
			f.FirstStep, f.LastStep = min(f.FirstStep, point.Step), max(f.LastStep, point.Step)
			if point.Finite() {
				f.Low, f.High = min(f.Low, point.Value), max(f.High, point.Value)
			}
		}
	}
	drawable := f.Low <= f.High && IsCurve(p.Metric)
	for _, bound := range p.Bounds {
		f.Low, f.High = min(f.Low, bound), max(f.High, bound)
	}
	return f, drawable
}

// Across places a step between 0, at the left, and 1.
func (f Frame) Across(step int) float64 {
	return share(float64(step), float64(f.FirstStep), float64(f.LastStep))
}

// Down places a finite value between 0, at the top, and 1.
func (f Frame) Down(value float64) float64 { return 1 - share(value, f.Low, f.High) }

func share(x, low, high float64) float64 {
	// Halving keeps the span finite for any two finite ends.
	span := high/2 - low/2
	if span == 0 {
		return 0.5
	}
	return min(max((x/2-low/2)/span, 0), 1)
}
