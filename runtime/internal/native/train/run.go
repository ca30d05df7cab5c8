// Package train is the built-in trainer: its loop takes a job's rows through the engine,
// step by step, and evaluates, saves and exports when that is due.
package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/replay"
	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/internal/native/engine"
	"github.com/trainspec/trainspec/runtime/internal/native/fault"
	"github.com/trainspec/trainspec/runtime/internal/native/history"
	"github.com/trainspec/trainspec/runtime/internal/native/inputs"
	"github.com/trainspec/trainspec/runtime/internal/native/objective"
	"github.com/trainspec/trainspec/runtime/internal/native/optim"
	"github.com/trainspec/trainspec/runtime/internal/native/probe"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/job"
)

// Task is a job, with what is asked of it that no spec can ask.
type Task struct {
	Job *job.Job
	// Fault names a bug to inject.
	Fault string
	// If GradientStep is set, the run stops before that step's update and writes its gradients to GradientFile.
	GradientStep int
	GradientFile string
	// Sketch may be nil. The run then gives no result.
	Sketch *sketch.Request
	// LastStep, unless it is 0, ends the run early without changing its schedule.
	LastStep int
	// Admit, unless it is nil, can stop the job once its size is known, before it allocates or writes anything.
	Admit func(Footprint) error `json:"-"`
	// Replay takes the job's place. The result then has only its Audit's Replay.
	Replay *replay.Task

	// Tests use these to reach, on a CPU and with a tiny model, what cards and large jobs do.
	options engine.Options
	links   bool
}

// trainer is one job under way.
type trainer struct {
	*engine.Engine
	history.History
	job       *job.Job
	plan      *data.Plan
	tokenizer *tokenizer.Tokenizer
	loss      objective.Mean
	hooks     *fault.Hooks
	progress  func(job.Event)
	result    job.Result

	resumedAt int // the steps that came from a checkpoint
	lastStep  int
	// beforeUpdate may be nil. It sees each step's gradients.
	beforeUpdate func()
}

// Run carries out a task.
func Run(ctx context.Context, d *device.Device, task Task, progress func(job.Event)) (*job.Result, error) {
	if task.Replay != nil {
		comparison, err := replay.Run(ctx, d, *task.Replay, progress)
		return &job.Result{Audit: &job.Audit{Replay: comparison}}, err
	}
	t, err := newTrainer(ctx, d, task, progress)
	if err != nil {
		return nil, err
	}
	defer t.close()
	if task.GradientStep > 0 {
		return nil, t.writeGradients(task.GradientStep, task.GradientFile)
	}
	if task.Sketch != nil {
		return nil, t.writeSketch(*task.Sketch)
	}
	if err := t.run(); err != nil {
		return nil, err
	}
	if err := t.probe(ctx); err != nil {
		return nil, err
	}
	t.result.Mutated = t.hooks.Acted()
	return &t.result, nil
}

// newTrainer reads a job's inputs and puts its initial state on the device. It must be closed.
func newTrainer(ctx context.Context, d *device.Device, task Task, progress func(job.Event)) (*trainer, error) {
	progress(job.Event{Phase: job.Loading})
	j := task.Job
	if err := checkPairs(j); err != nil {
		return nil, err
	}
	in, err := inputs.ReadToTrain(ctx, j, task.Fault, progress)
	if err != nil {
		return nil, err
	}
	e, err := engine.New(d, j, in.Model, in.Plan, in.Hooks, task.options)
	if err != nil {
		in.Model.Close()
		return nil, err
	}
	t := &trainer{
		Engine: e, job: j, plan: in.Plan, tokenizer: in.Tokenizer, hooks: in.Hooks, progress: progress, lastStep: cmp.Or(task.LastStep, math.MaxInt),
		loss: objective.Mean{Objective: objective.NextToken{}, Hooks: in.Hooks},
		result: job.Result{
			OutputDir: j.OutputDir, Precision: e.Precision, Data: in.Plan.Summary, Checkpoints: map[int]string{}, Curves: map[string][]float64{},
			Notes: slices.Concat(d.Notes, in.Notes(), e.Notes),
		},
	}
	if e.Precision == "fp16" {
		t.Scaler = optim.NewLossScaler()
	}
	if j.DPO != nil {
		t.loss.Objective = objective.NewDPO(*j.DPO, in.Hooks)
	}
	if err := t.start(ctx, task); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *trainer) close() {
	t.Close()
	t.Model.Close()
}

// start loads the state while the programs compile.
func (t *trainer) start(ctx context.Context, task Task) error {
	if t.Devices < t.Ranks {
		t.note("%d ranks ran folded onto %d × %s, so not every exchange crossed between devices", t.Ranks, t.Devices, t.Name)
	}
	if t.BusyMembers < t.Ring.Size {
		t.note("no row is long enough to reach more than %d of the ring's %d ranks; the others held only padding", t.BusyMembers, t.Ring.Size)
	}
	t.chooseLinks(task.links)
	err := t.DryRun(func() {
		if t.Clear(); t.plan.TotalSteps() > 0 {
			t.step()
		}
		t.loss.Evaluate(t.Engine, t.FirstOf(t.plan.Eval), func(int) {})
	})
	if err == nil {
		err = t.askForMemory(task.Admit)
	}
	if err != nil {
		return err
	}
	if dpo, ok := t.loss.Objective.(*objective.DPO); !ok {
		t.Load(t.Model.Initial)
	} else if err := t.loadAfterReference(ctx, dpo); err != nil {
		return fmt.Errorf("dpo: %w", err)
	}
	if t.job.ResumeFrom != "" && t.Err() == nil {
		if err := t.resume(t.job.ResumeFrom); err != nil {
			return fmt.Errorf("resume_from: %w", err)
		}
	}
	t.progress(job.Event{Phase: job.Compiling})
	return t.Err()
}

// chooseLinks links the programs that a job with spare memory runs often enough to pay for their compiling.
// The step at which a link takes over depends on the compiler's speed, so a deterministic job does without.
func (t *trainer) chooseLinks(always bool) {
	const fewestUpdates, fewestPasses = 20, 400
	if steps := t.plan.TotalSteps(); t.SpareMemory && !t.Deterministic {
		t.LinksUpdates = always || steps >= fewestUpdates
		t.LinksPasses = (always || steps*t.job.GradientAccumulationSteps >= fewestPasses) && !t.loss.Waits(t.Engine)
	}
}

// probe puts the trained model through the job's probes.
func (t *trainer) probe(ctx context.Context) (err error) {
	subject := probe.Subject{
		Engine: t.Engine, Job: t.job, Plan: t.plan, Loss: t.loss, Dropout: t.dropoutOf(len(t.Steps)), ExportDir: t.result.ExportDir,
		Load: func(j *job.Job) (*engine.Engine, func(), error) {
			other, err := newTrainer(ctx, t.Device, Task{Job: j}, t.progress)
			if err != nil {
				return nil, nil, err
			}
			return other.Engine, other.close, nil
		},
	}
	t.result.Probes = map[string]job.ProbeResult{}
	for _, kind := range t.job.Probes {
		t.progress(job.Event{Phase: job.Evaluating, Detail: "probe " + kind})
		if t.result.Probes[kind], err = subject.Run(kind); err != nil {
			return err
		}
	}
	return t.Err()
}

func (t *trainer) note(format string, args ...any) {
	t.result.Notes = append(t.result.Notes, fmt.Sprintf(format, args...))
}
