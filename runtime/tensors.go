package runtime

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/trainspec/trainspec/runtime/internal/compare/noise"
	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/internal/external"
	"github.com/trainspec/trainspec/runtime/internal/native/train"
	"github.com/trainspec/trainspec/runtime/job"
)

// CompareTensors trains two jobs again, up to the first step at which both update their weights, and compares that step
// tensor by tensor. Each job's trainer must be "native", "transformers" or observed. progress may be nil.
func (r *Runner) CompareTensors(ctx context.Context, baseline, candidate job.Finished, progress func(job.Event)) (*job.TensorComparison, error) {
	if progress == nil {
		progress = func(job.Event) {}
	}
	sides, step, err := lineUp(baseline, candidate)
	if err != nil {
		return nil, err
	}
	for _, s := range sides {
		if s.sketches, s.arithmetic, err = r.sketch(ctx, s, sketch.Request{Step: step}, progress); err != nil {
			return nil, fmt.Errorf("the %s, trained again up to step %d: %w", s.role, step, err)
		}
	}
	noisier := noisierOf(sides)
	noisier.arithmetic.Vocabulary = max(sides[0].arithmetic.Vocabulary, sides[1].arithmetic.Vocabulary)
	comparison, floors, err := r.twinsOf(ctx, noisier, step, progress).Judge(sides[0].sketches, sides[1].sketches)
	if err != nil {
		return nil, err
	}
	if comparison.Step = step; comparison.Outcome == job.Differ && baseline.Fault == "" && candidate.Fault == "" {
		comparison.Fault = r.faultBehindTensors(ctx, sides, floors, step, progress)
	}
	return comparison, context.Cause(ctx)
}

// noisierOf is the side with the coarser precision. If they have the same, it is the one that resumed
// from the earlier step, and then the native one, which is quicker to train again.
func noisierOf(sides [2]*side) *side {
	a, b := sides[0], sides[1]
	order := cmp.Or(cmp.Compare(noise.Rounding(b.arithmetic.Precision), noise.Rounding(a.arithmetic.Precision)), a.before-b.before)
	if order > 0 || order == 0 && !a.isNative() && b.isNative() {
		return b
	}
	return a
}

// twinsOf trains a side again with weights that are off by a rounding. A small native job affords that several times.
func (r *Runner) twinsOf(ctx context.Context, s *side, step int, progress func(job.Event)) noise.Twins {
	const smallState = 128 << 20
	twins := noise.Twins{Of: s.sketches, Arithmetic: s.arithmetic, Draw: func(seed int) (sketch.Step, error) {
		twin, _, err := r.sketch(ctx, s, sketch.Request{Step: step, Nudge: noise.Rounding(s.arithmetic.Precision), Seed: seed}, progress)
		if err != nil {
			err = fmt.Errorf("the %s, trained again to measure its noise: %w", s.role, err)
		}
		return twin, err
	}}
	if s.isNative() && s.Result.StateBytesPerRank < smallState {
		twins.Fewest = 3
	}
	return twins
}

// sketch trains a side again in a directory of its own.
func (r *Runner) sketch(ctx context.Context, s *side, request sketch.Request, progress func(job.Event)) (_ sketch.Step, _ sketch.Arithmetic, err error) {
	j := withoutOutputs(s.Job)
	if j.OutputDir, err = os.MkdirTemp("", "trainspec-tensors"); err != nil {
		return nil, sketch.Arithmetic{}, err
	}
	defer os.RemoveAll(j.OutputDir)
	if request.Path = filepath.Join(j.OutputDir, "step.sketch"); j.Trainer.Observe {
		request.Step -= s.before
	}
	unclipped := 1.0
	_, err = aloneIfCrowded(ctx, &j, func() error {
		if s.isNative() {
			_, _, err := r.assign(ctx, train.Task{Job: &j, Fault: s.Fault, Sketch: &request}, progress)
			return err
		}
		done, err := r.leaseMemory(ctx, &j, progress)
		if err != nil {
			return err
		}
		defer done()
		unclipped, err = external.Sketch(ctx, &j, r.device, s.Fault, request, progress)
		return err
	})
	if err != nil {
		return nil, sketch.Arithmetic{}, err
	}
	step, arithmetic, err := request.Read()
	step.Scale(job.Gradient, unclipped)
	if arithmetic.Precision = noise.Coarsest(arithmetic.Precision, s.Result.Precision); !j.Trainer.Observe {
		arithmetic.Precision = noise.Coarsest(arithmetic.Precision, j.WeightsPrecision)
	}
	return step, arithmetic, err
}

// withoutOutputs is for a job that is trained again only to look at its steps. A script's command may depend on any setting.
func withoutOutputs(j job.Job) job.Job {
	if j.Watchdog, j.Probes, j.ExpectFiles = nil, nil, nil; !j.Trainer.Observe {
		j.Export, j.SaveSteps, j.SavesPerEpoch = "", 0, 0
	}
	return j
}
