package eval

import (
	"slices"

	"github.com/trainspec/trainspec/spec/internal/settings"
)

// costs are the results that depend on what else the machine is doing.
var costs = []string{"tokens_per_second", "peak_memory_bytes"}

// MeasuresCost reports whether the case may read a run's speed or memory.
func (c *Case) MeasuresCost() bool {
	return slices.ContainsFunc(costs, func(cost string) bool {
		compares := func(check *settings.Values) bool {
			r := check.Read()
			return check.Block.Schema.Attr("metrics") != nil && (slices.Contains(r.Texts("metrics"), cost) || !r.Sure())
		}
		return slices.ContainsFunc(c.Outline.Checks, compares) || slices.ContainsFunc(c.Runs, func(run Run) bool { return c.Reads(run.Name, cost) })
	})
}
