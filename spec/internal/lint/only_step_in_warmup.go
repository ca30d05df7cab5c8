package lint

import "github.com/trainspec/trainspec/spec/internal/settings"

func onlyStepInWarmup(p *pass) {
	p.eachRun(func(run *settings.Values) {
		r := run.Read()
		if warms := r.Int("warmup_steps") > 0 || r.Float("warmup_ratio") > 0; warms && takesOneStep(r) && r.Sure() {
			at, _ := r.Blame("warmup_steps", "warmup_ratio")
			p.warn(at, "The only step has learning rate 0",
				"Any warmup makes the first step's rate 0, and run %q takes no other. Take more steps, or drop the warmup.", run.Block.Name)
		}
	})
}

func takesOneStep(run *settings.Reader) bool {
	if run.Has("max_steps") {
		return run.Int("max_steps") == 1
	}
	return run.Float("num_epochs") <= 1 && fitsInOneStep(run, globalBatch(run))
}
