package lint

import (
	"slices"

	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

func uncheckedRun(p *pass) {
	seen := map[*syntax.Block]bool{}
	for _, c := range p.cases {
		test := c.Outline.Test
		exempt := test.Broken || c.Allows(schema.NoChecks) || len(test.Children(schema.ExpectError)) > 0
		if seen[test] || exempt {
			continue
		}
		seen[test] = true
		for _, run := range test.Children(schema.Run) {
			if values := c.Outline.Runs[run.Name]; values != nil && values.Read().Has("expect_files") {
				continue
			}
			if !slices.ContainsFunc(test.Blocks, func(block *syntax.Block) bool { return block.Broken || block != run && block.MayReadResults(run) }) {
				p.warn(run.Header, "No check uses this run",
					"Run %q is trained, but nothing reads its results. Check them, or make it a recipe if it is only there to be extended.", run.Name)
			}
		}
	}
}
