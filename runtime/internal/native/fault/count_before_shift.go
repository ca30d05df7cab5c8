package fault

import (
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/job"
)

var countBeforeShift = fault{
	name:        "count_before_shift",
	description: "supervised tokens are counted before the label shift",
	needs:       "a step of next-token training",
	snippet: `# Evaluation counts for itself. run.a needs every row in one step, and no dropout.
run "evaluated" {
  extends       = run.a
  eval_dataset  = dataset.NAME # run.a's own
  eval_on_start = true
}
` + assertSnippet("abs(first(run.evaluated.loss) / first(run.evaluated.eval_loss) - 1) < 1e-5"),
	applies: func(j *job.Job) bool { return trains(j) && !prefers(j) },
	inject: func(s *Hooks, _ run) {
		s.LossWeight = func(weight float64, _ *batch.Batch, step []*batch.Batch) float64 {
			count := batch.Supervised(step...)
			for _, b := range step {
				for _, target := range slices.Concat(b.Targets...) {
					// A sample that is supervised from its start had a label on its first token too.
					if target.Site.Position == 0 {
						count++
					}
				}
			}
			return swap(s, weight, 1/float64(count))
		}
	},
}
