package console

import (
	"fmt"
	"strconv"

	"github.com/fatih/color"

	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// Batches shows decoded batches. Words tell supervised from masked text, so colour only helps.
func (c *Console) Batches(title string, batches []job.Batch) {
	c.write(c.paint(spec.Printable(title), color.Bold) + "\n")
	for _, batch := range batches {
		for i, row := range batch.Rows {
			c.write(fmt.Sprintf("\nstep %d, row %d of %d\n", batch.Step, i+1, len(batch.Rows)))
			for j, sample := range row {
				heading := fmt.Sprintf("sample %d", sample.Index)
				if len(row) > 1 {
					heading = fmt.Sprintf("-- %s (%d of %d in this pack) --", heading, j+1, len(row))
				}
				c.write("  " + heading + "\n")
				c.spans(sample.Spans)
			}
		}
	}
}

func (c *Console) spans(spans []job.Span) {
	for _, span := range spans {
		kind, tint := "masked", color.Faint
		if span.Supervised {
			kind, tint = "supervised", color.FgGreen
		}
		c.write(c.paint(fmt.Sprintf("    %-10s %4d  %s", kind, span.Tokens, strconv.Quote(span.Text)), tint) + "\n")
	}
}
