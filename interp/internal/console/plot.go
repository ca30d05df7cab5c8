package console

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/spec"
)

const (
	plotHeight   = 8
	maxPlotWidth = 60
	stepWidth    = 4
	labelWidth   = 10

	runMarks    = "ox+%@"
	overlapMark = '*'
)

// canvas is a grid of characters over a frame.
type canvas struct {
	report.Frame
	rows [plotHeight][]byte
}

func (c *canvas) column(step int) int {
	return int(math.Round(c.Across(step) * float64(len(c.rows[0])-1)))
}

func (c *canvas) row(value float64) []byte {
	return c.rows[int(math.Round(c.Down(value)*(plotHeight-1)))]
}

// plot draws curves in ASCII, so that it survives any log. It is "" where there is no curve to speak of.
func plot(p report.Plot, runs map[string]*report.Run) string {
	frame, drawable := p.Frame(runs)
	if !drawable || frame.FirstStep == frame.LastStep {
		return ""
	}
	c := &canvas{Frame: frame}
	width := min(maxPlotWidth, (frame.LastStep-frame.FirstStep)*stepWidth+1)
	for i := range c.rows {
		c.rows[i] = slices.Repeat([]byte{' '}, width)
	}
	var legend []string
	for _, bound := range p.Bounds {
		copy(c.row(bound), strings.Repeat("-", width))
		legend = append(legend, fmt.Sprintf("- bound %.7g", bound))
	}
	all := p.Series(runs)
	for i, series := range all {
		mark := runMarks[i%len(runMarks)]
		c.draw(series.Points, mark)
		legend = slices.Insert(legend, i, fmt.Sprintf("%c %s", mark, spec.Printable(series.Name)))
	}
	if len(all) > 1 {
		legend = append(legend, fmt.Sprintf("%c overlap", overlapMark))
	}
	axis := slices.Repeat([]byte{'-'}, width)
	if p.Step != nil {
		axis[c.column(*p.Step)] = '^'
		legend = append(legend, fmt.Sprintf("^ step %d", *p.Step))
	}
	return fmt.Sprintf("%s:  %s\n%s", spec.Printable(p.Metric), strings.Join(legend, "  "), c.render(string(axis)))
}

func (c *canvas) draw(curve []report.Point, mark byte) {
	for _, point := range curve {
		if !point.Finite() {
			continue
		}
		cell := &c.row(point.Value)[c.column(point.Step)]
		if *cell == ' ' || *cell == '-' || *cell == mark {
			*cell = mark
		} else {
			*cell = overlapMark
		}
	}
}

func (c *canvas) render(axis string) string {
	var out strings.Builder
	labels := [plotHeight]string{0: fmt.Sprintf("%.5g", c.High), plotHeight - 1: fmt.Sprintf("%.5g", c.Low)}
	for i, row := range c.rows {
		fmt.Fprintf(&out, "%*s |%s\n", labelWidth, labels[i], strings.TrimRight(string(row), " "))
	}
	first := fmt.Sprint(c.FirstStep)
	fmt.Fprintf(&out, "%*s +%s\n", labelWidth, "", axis)
	fmt.Fprintf(&out, "%*s  %s %*d\n", labelWidth, "step", first, len(axis)-len(first)-1, c.LastStep)
	return out.String()
}
