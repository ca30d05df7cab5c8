package external

import (
	"context"
	"os"

	"github.com/trainspec/trainspec/runtime/internal/external/warm"
	"github.com/trainspec/trainspec/runtime/internal/host/process"
	"github.com/trainspec/trainspec/runtime/job"
)

// pythons have imported what takes nearly all of a small run of the driver.
var pythons = warm.Pythons{Modules: []string{
	"torch", "torch._dynamo", "torch.distributed.run", "transformers.trainer",
	"transformers.models.auto.modeling_auto", "transformers.models.auto.tokenization_auto", "transformers.models.llama.modeling_llama", "peft",
}}

// StopPythons ends the interpreters that are kept between runs of the transformers trainer.
func StopPythons() {
	pythons.Close()
	passed.Clear()
}

// spawn starts our own driver as a fork of a warm Python, and any other trainer afresh.
func (r *run) spawn(ctx context.Context, l launch) (trainer, error) {
	c := l.Command
	if r.needsSandbox() {
		return r.startSandboxed(l)
	} else if r.job.Trainer.Name != job.Transformers {
		return process.Start(c, r.outputPath())
	}
	// Threads that spin while they wait would starve the other jobs. Fewer threads would change the numbers.
	if _, set := os.LookupEnv("OMP_WAIT_POLICY"); r.job.Shares && !set {
		c.Env["OMP_WAIT_POLICY"] = "PASSIVE"
	}
	trainer, err := pythons.Start(ctx, c, r.outputPath())
	if err == nil || ctx.Err() != nil {
		return trainer, err
	}
	r.note("it started a Python of its own, which is slower, since none could keep the packages imported: %v", err)
	return process.Start(c, r.outputPath())
}
