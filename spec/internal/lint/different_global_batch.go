package lint

import (
	"github.com/trainspec/trainspec/spec/internal/settings"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

func differentGlobalBatch(p *pass) {
	p.eachComparison(func(check *syntax.Block, baseline, candidate *settings.Reader) {
		// A pack holds many samples, so packed and unpacked rows cannot be counted against each other.
		comparable := baseline.Bool("sample_packing") == candidate.Bool("sample_packing")
		a, b := globalBatch(baseline), globalBatch(candidate)
		if comparable && a != b && !fitsInOneStep(baseline, min(a, b)) && baseline.Sure() && candidate.Sure() {
			p.warn(check.Header, "The runs have different global batches",
				"A step of the baseline takes %d rows and one of the candidate %d, so they see different data. "+
					"Make micro_batch_size × gradient_accumulation_steps × parallel.data equal.", a, b)
		}
	})
}

func globalBatch(run *settings.Reader) int {
	return run.Int("micro_batch_size") * run.Int("gradient_accumulation_steps") * run.Int("parallel.data")
}
