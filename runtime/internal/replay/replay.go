// Package replay has the built-in trainer repeat a step of a watched script, from the script's own weights, rows and token weights.
package replay

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/device"
	"github.com/trainspec/trainspec/runtime/internal/fault"
	"github.com/trainspec/trainspec/runtime/internal/noise"
	"github.com/trainspec/trainspec/runtime/internal/recording"
	"github.com/trainspec/trainspec/runtime/internal/sketch"
	"github.com/trainspec/trainspec/runtime/job"
)

// Task is a step, and the directory in which the observer left the model and the script's sketches.
type Task struct {
	Dir  string
	Step *recording.Replay
}

// Run replays the step in the script's precision, and where that is too noisy to judge, in fp32 too.
func Run(ctx context.Context, d *device.Device, task Task, progress func(job.Event)) (*job.TensorComparison, error) {
	progress(job.Event{Phase: job.Evaluating, Detail: "replaying a step"})
	comparison, err := compare(ctx, d, task, "script.safetensors", progress)
	if err == nil && comparison.Outcome == job.TooNoisy && task.Step.AlsoInFP32 {
		precise := *task.Step
		precise.Precision = "fp32"
		comparison.InFP32, err = compare(ctx, d, Task{task.Dir, &precise}, "script-fp32.safetensors", progress)
	}
	return comparison, err
}

// compare holds the script's sketches against the built-in trainer in fp32, and looks for a fault that explains a difference.
func compare(ctx context.Context, d *device.Device, task Task, sketches string, progress func(job.Event)) (*job.TensorComparison, error) {
	script, err := sketch.Read(filepath.Join(task.Dir, sketches))
	if err != nil {
		return nil, err
	}
	r, err := open(ctx, d, task, "", progress)
	if err != nil {
		return nil, err
	}
	comparison, floors, err := r.judge(script)
	if r.close(); r.Err() != nil {
		return nil, r.Err()
	}
	if err != nil || comparison.Outcome != job.Differ {
		return comparison, err
	}
	for _, name := range fault.InPasses(slices.ContainsFunc(task.Step.Rows, isPack)) {
		// A fault that cannot be replayed explains nothing, and the difference stands.
		if mutant, err := mutantStep(ctx, d, task, name, progress); err == nil {
			if floors.Reproduces(narrowed(mutant, script), script) {
				comparison.Fault = name
				break
			}
		}
	}
	return comparison, context.Cause(ctx)
}

// judge drops from the script's sketches those that the reference lacks. The floor is how far from the exact step
// the reference comes in the script's precision, with weights that are off by a rounding.
func (r *reference) judge(script sketch.Step) (*job.TensorComparison, noise.Floors, error) {
	// The script may freeze more tensors, or train more. Inside torch.compile it shows no activations.
	exact := r.exact()
	exact = narrowed(exact, narrowed(script, exact))
	if !slices.ContainsFunc(slices.Collect(maps.Keys(script)), func(key sketch.Key) bool { return key.Kind == job.Gradient }) {
		return nil, nil, errors.New("none of the model's tensors got a gradient when it was run again")
	}
	twins := noise.Twins{
		Of: exact, Draw: func(int) (sketch.Step, error) { return exact, nil },
		Arithmetic: sketch.Arithmetic{Precision: r.precision, Routes: r.Model.HasExperts(), Vocabulary: r.Model.Vocabulary},
	}
	// Real twins can only raise the floors, so a script that agrees at the lowest needs none.
	if comparison, floors, err := twins.Judge(exact, script); err != nil || comparison.Outcome == job.Agree {
		return comparison, floors, err
	}
	const smallModel = 1e7
	if parameters, _ := r.Model.CountParameters(); parameters < smallModel {
		twins.Fewest = 3
	}
	twins.Draw = func(seed int) (sketch.Step, error) { return narrowed(r.twin(seed), script), r.Err() }
	return twins.Judge(exact, script)
}

// narrowed deletes from a step the sketches that another lacks, and returns it.
func narrowed(step, other sketch.Step) sketch.Step {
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

func isPack(row recording.ReplayRow) bool { return slices.Min(row.Samples) < slices.Max(row.Samples) }
