package job

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
)

// Beyond lists the tensors of some kinds that are further off than the tolerance.
func (c *TensorComparison) Beyond(kinds ...TensorKind) []TensorDistance {
	return lists.Filter(c.Tensors, func(d TensorDistance) bool { return slices.Contains(kinds, d.Kind) && d.Floors() > c.Tolerance })
}

// UsualFloor is the lowest floor of a kind, which at least half of its tensors have, or 0 if there are none.
func (c *TensorComparison) UsualFloor(kind TensorKind) (floor float64) {
	for _, d := range c.Tensors {
		if d.Kind == kind && (floor == 0 || d.Floor < floor) {
			floor = d.Floor
		}
	}
	return floor
}

// Summary gives the floor, the tolerance and how near the worst tensor comes to that.
func (c *TensorComparison) Summary() string {
	worst, gradients := 0.0, 0
	for _, d := range c.Tensors {
		if worst = max(worst, d.Floors()); d.Kind == Gradient {
			gradients++
		}
	}
	return fmt.Sprintf("%d gradients, noise floor %.2g in %s, at worst %.2f floors off where %g are allowed", gradients, c.UsualFloor(Gradient), c.Precision, worst, c.Tolerance)
}

// Table has a line for each of the few tensors of some kinds that are furthest beyond the tolerance.
func (c *TensorComparison) Table(kinds ...TensorKind) string {
	const mostLines = 4
	beyond := c.Beyond(kinds...)
	slices.SortStableFunc(beyond, func(a, b TensorDistance) int { return cmp.Compare(b.Floors(), a.Floors()) })
	lines := []string{fmt.Sprintf("The noise floor is how far rounding in %s moves a tensor, relative to its size. %g floors are allowed. Tensors beyond that: %d", c.Precision, c.Tolerance, len(beyond))}
	for _, d := range beyond[:min(len(beyond), mostLines)] {
		if d.Kind == LogProbability {
			d.Name = "log-probabilities"
		}
		lines = append(lines, fmt.Sprintf("  %s: %s; norm × %.3g", d.Name, d.Describe(), d.NormRatio))
	}
	return strings.Join(lines, "\n")
}

// DescribeNoise says why the outcome is TooNoisy, and what to do.
func (c *TensorComparison) DescribeNoise() string {
	highest := 0.0
	for _, d := range c.Tensors {
		if d.Kind == Gradient {
			highest = max(highest, d.Floor)
		}
	}
	advice := "Try precision fp32, or another model"
	if c.Precision == "fp32" {
		advice = "Try a lower learning rate, or another model"
	}
	text := fmt.Sprintf("in %s, rounding alone moves the gradients by %.2g to %.2g of their size", c.Precision, c.UsualFloor(Gradient), highest)
	if highest*c.Tolerance < 0.5 {
		text += ", and at times a few by far more, as when it sends a token to another expert"
	}
	return fmt.Sprintf("%s, which could hide a real bug. %s", text, advice)
}

// NameFault says what Fault means.
func (c *TensorComparison) NameFault() string {
	return fmt.Sprintf("Your gradients are those of `%s`: the built-in trainer gives them when it has that fault.", c.Fault)
}

// Describe gives the distance and the floor.
func (d TensorDistance) Describe() string {
	return fmt.Sprintf("off by %.2g, or %.0f floors of %.2g", d.Distance, d.Floors(), d.Floor)
}
