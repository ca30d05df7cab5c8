package external

import (
	"context"
	"fmt"

	"github.com/trainspec/trainspec/runtime/internal/audit"

	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/job"
)

// Sketch trains a transformers or observed job up to a step, and has that sketched. fault may be empty.
// Its gradients are those that the optimiser got: unclipped is the factor that undoes their clipping.
func Sketch(ctx context.Context, j *job.Job, device, fault string, request sketch.Request, progress func(job.Event)) (unclipped float64, err error) {
	r := newRun(j, device, progress)
	if j.Trainer.Observe {
		watched, _, err := r.observe(ctx, observer.Request{StopAfter: request.Step, SkipProbes: true, Fault: fault, Sketch: &request})
		if err != nil {
			return 0, err
		}
		return audit.Unclipping(watched, request.Step)
	}
	r.sketch = &request
	result, err := r.carryOut(ctx, func(ctx context.Context) (launch, error) { return r.transformers(ctx, nil) })
	switch {
	case err != nil:
		return 0, err
	case len(result.GradNorm) < request.Step:
		return 0, fmt.Errorf("it did not take step %d", request.Step)
	case j.MaxGradNorm == 0:
		return 1, nil
	}
	return max(1, (result.GradNorm[request.Step-1]+1e-6)/j.MaxGradNorm), nil // as PyTorch clips
}
