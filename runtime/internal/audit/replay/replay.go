// Package replay has the built-in trainer repeat a step of a watched script, from the script's own weights, rows and token weights.
package replay

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/compare/noise"
	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/internal/native/fault"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/job"
)

// Task is a step, and the directory in which the observer left the model and the script's sketches.
type Task struct {
	Dir  string
	Step *record.Replay
}

// Run replays the step in the script's precision. If half precision shows no difference, it looks closer, in fp32.
func Run(ctx context.Context, d *device.Device, task Task, progress func(job.Event)) (*job.TensorComparison, error) {
	progress(job.Event{Phase: job.Evaluating, Detail: "replaying a step"})
	r, err := open(ctx, d, task, "", progress)
	if err != nil {
		return nil, err
	}
	exact := r.exact()
	last, err := r.judge(exact, filepath.Join(task.Dir, "script.safetensors"), task.Step.Precision)
	comparison := last.TensorComparison
	if err == nil && comparison.Outcome != job.Differ && task.Step.AlsoInFP32 {
		last, err = r.judge(exact, filepath.Join(task.Dir, "script-fp32.safetensors"), "fp32")
		comparison.InFP32 = last.TensorComparison
	}
	if r.close(); cmp.Or(r.Err(), err) != nil {
		return nil, cmp.Or(r.Err(), err)
	}
	if last.Outcome != job.Differ {
		return comparison, nil
	}
	for _, name := range fault.InPasses(slices.ContainsFunc(task.Step.Rows, isPack)) {
		// A fault that cannot be replayed explains nothing, and the difference stands.
		if mutant, err := mutantStep(ctx, d, task, name, progress); err == nil && last.floors.Reproduces(narrowed(mutant, last.script), last.script) {
			last.Fault = name
			break
		}
	}
	return comparison, context.Cause(ctx)
}

// judgement has what is needed to try faults on a script that differs.
type judgement struct {
	*job.TensorComparison
	script sketch.Step
	floors noise.Floors
}

// judge holds the script's sketches against the exact step. The floor is how far from that the reference
// comes in the script's precision, with weights that are off by a rounding.
func (r *reference) judge(exact sketch.Step, sketches, precision string) (j judgement, err error) {
	if j.script, err = sketch.Read(sketches); err != nil {
		return j, err
	}
	// The script may freeze more tensors, or train more. Inside torch.compile it shows no activations.
	j.script, exact = narrowed(j.script, exact), narrowed(exact, j.script)
	if !slices.ContainsFunc(slices.Collect(maps.Keys(exact)), func(key sketch.Key) bool { return key.Kind == job.Gradient }) {
		return j, errors.New("none of the model's tensors got a gradient when it was run again")
	}
	twins := noise.Twins{
		Of: exact, Draw: func(int) (sketch.Step, error) { return exact, nil },
		Arithmetic: sketch.Arithmetic{Precision: precision, Routes: r.Model.HasExperts(), Vocabulary: r.Model.Vocabulary},
	}
	// Real twins can only raise the floors, so a script that agrees at the lowest needs none.
	if j.TensorComparison, j.floors, err = twins.Judge(exact, j.script); err != nil || j.Outcome == job.Agree {
		return j, err
	}
	// Nor need they be nudged, which takes seconds for a large model, if half precision alone explains the distance.
	if precision == "bf16" || precision == "fp16" {
		rounded := narrowed(r.rounded(), exact)
		twins.Draw = func(int) (sketch.Step, error) { return rounded, r.Err() }
		if j.TensorComparison, j.floors, err = twins.Judge(exact, j.script); err != nil || j.Outcome == job.Agree {
			return j, err
		}
	}
	const smallModel = 1e7
	if parameters, _ := r.Model.CountParameters(); parameters < smallModel {
		twins.Fewest = 3
	}
	twins.Draw = func(seed int) (sketch.Step, error) { return narrowed(r.twin(precision, seed), exact), r.Err() }
	j.TensorComparison, j.floors, err = twins.Judge(exact, j.script)
	return j, err
}

// narrowed is a step without the sketches that another lacks.
func narrowed(step, other sketch.Step) sketch.Step {
	step = maps.Clone(step)
	maps.DeleteFunc(step, func(key sketch.Key, _ []float32) bool { return other[key] == nil })
	return step
}

func mutantStep(ctx context.Context, d *device.Device, task Task, name string, progress func(job.Event)) (sketch.Step, error) {
	progress(job.Event{Phase: job.Evaluating, Detail: "replaying a step with " + name})
	r, err := open(ctx, d, task, name, progress)
	if err != nil {
		return nil, err
	}
	defer r.close()
	return r.exact(), r.Err()
}

func isPack(row record.ReplayRow) bool { return slices.Min(row.Samples) < slices.Max(row.Samples) }
