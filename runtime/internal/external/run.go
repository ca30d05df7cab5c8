// Package external carries out jobs on other trainers: transformers, axolotl, or any command.
package external

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/hosts"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/watch"
	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/internal/host/process"
	"github.com/trainspec/trainspec/runtime/internal/host/sandbox"
	"github.com/trainspec/trainspec/runtime/internal/native/inputs"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/plugin"
	"github.com/trainspec/trainspec/runtime/job"
)

// run is one job under way.
type run struct {
	job      *job.Job
	device   string
	progress func(job.Event)
	sketch   *sketch.Request // for the driver; it may be nil

	inputs  *inputs.Inputs    // once something has needed them
	values  map[string]string // of the placeholders that have been asked for
	notes   []string
	started process.Command // once it has started
	// These stay nil unless it runs in a sandbox.
	sandboxed *sandbox.Process
	heldBack  *job.HeldBack
	meeting   *hosts.Meeting
	replays   *watch.Replays
}

// launch is how to start a trainer, and how to read what it leaves.
type launch struct {
	process.Command
	sources []job.MetricSource
	// keep and insist are as in sandbox.Options.
	keep   []string
	insist map[string]string
	// complete adds to the result of a trainer that ran to its end. It may be nil.
	complete func(*job.Result) error
}

// Run carries out a job on "auto", "cpu" or "cuda". progress may be nil.
func Run(ctx context.Context, j *job.Job, device string, progress func(job.Event)) (*job.Result, error) {
	if j.Trainer.Observe {
		return Observe(ctx, j, device, observer.Request{}, nil, progress)
	}
	r := newRun(j, device, progress)
	switch j.Trainer.Name {
	case job.Command:
		return r.carryOut(ctx, r.command)
	case job.Transformers:
		return r.carryOut(ctx, func(ctx context.Context) (launch, error) { return r.transformers(ctx, nil) })
	case job.Axolotl:
		return r.carryOut(ctx, r.axolotl)
	}
	return nil, fmt.Errorf("the trainer %q is unknown", j.Trainer.Name)
}

// Gradients trains a transformers job up to a step, counted from 1. It writes that step's whole, unclipped
// and unscaled fp32 gradients to a safetensors file, under the names of the model's weights.
func Gradients(ctx context.Context, j *job.Job, device string, step int, path string, progress func(job.Event)) error {
	if j.Trainer.Name != job.Transformers {
		return fmt.Errorf("the trainer %q does not give its gradients", j.Trainer.Name)
	}
	plain := *j
	plain.Watchdog, plain.Export, plain.SaveSteps, plain.SavesPerEpoch = nil, "", 0, 0
	r := newRun(&plain, device, progress)
	if _, err := r.carryOut(ctx, func(ctx context.Context) (launch, error) { return r.transformers(ctx, &capture{step, path}) }); err != nil {
		return err
	}
	if _, err := os.Stat(path); err != nil {
		return fmt.Errorf("the run did not take step %d", step)
	}
	return nil
}

// UsesGPU reports whether a trainer that is run on device may take a GPU.
func UsesGPU(device string) bool { return device != "cpu" && plugin.HasGPU() }

func newRun(j *job.Job, device string, progress func(job.Event)) *run {
	if progress == nil {
		progress = func(job.Event) {}
	}
	return &run{job: j, device: device, progress: progress, values: map[string]string{}, meeting: hosts.New(j.SharedDir, observer.RecordingDir(j.OutputDir))}
}

// prepare refuses what cannot be honoured, and writes the trainer's inputs.
func (r *run) prepare(ctx context.Context, plan func(context.Context) (launch, error)) (launch, error) {
	if !filepath.IsAbs(r.job.OutputDir) {
		return launch{}, errors.New("the job's output directory must be absolute")
	}
	if err := refuseUnsupported(r.job); err != nil {
		return launch{}, err
	}
	r.progress(job.Event{Phase: job.Loading})
	l, err := plan(ctx)
	if r.inputs != nil {
		r.inputs.Close()
	}
	return l, err
}

func (r *run) carryOut(ctx context.Context, plan func(context.Context) (launch, error)) (*job.Result, error) {
	l, err := r.prepare(ctx, plan)
	if err != nil {
		return nil, err
	}
	log, err := r.supervise(ctx, l)
	if err != nil {
		return nil, err
	}
	result := r.summarise(log)
	if l.complete != nil && result.WatchdogStep == 0 {
		err = l.complete(result)
	}
	result.Unmeasured, result.Launch = unmeasured(result, r.job), r.describeLaunch()
	return result, err
}

func (r *run) note(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

func (r *run) noteOnce(note string) {
	if !slices.Contains(r.notes, note) {
		r.notes = append(r.notes, note)
	}
}
