package fault

import "github.com/trainspec/trainspec/runtime/job"

var evalLossDivided = fault{
	name:        "eval_loss_divided",
	description: "the evaluation loss is divided by the sequence-parallel degree",
	needs:       "an evaluation under parallel.sequence",
	snippet:     twinSnippet("parallel.sequence above 1, and val_set_size", oneRank, `"eval_loss"`),
	applies:     func(j *job.Job) bool { return cutsRows(j) && (j.EvalDataset != nil || j.ValSetSize > 0) },
	inject: func(s *Hooks, r run) {
		s.EvalLoss = func(loss float64) float64 { return swap(s, loss, loss/float64(r.Layout().Sequence)) }
	},
}
