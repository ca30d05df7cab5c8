package interp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/trainspec/trainspec/interp/internal/outdir"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// trainer has the runtime train each distinct job once, in a directory of its own.
type trainer struct {
	runtime Runtime
	console *Console

	outDir string
	inputs []string
	root   *outdir.Root

	device    *job.Device
	deviceErr error
	trained   map[training]trainingResult
}

// training identifies a job. Attempt counts from 0, and is higher where a job is trained again on purpose.
type training struct {
	settings string
	attempt  int
}

type trainingResult struct {
	result *job.Result
	err    error
}

func newTrainer(runtime Runtime, plan *spec.Plan, options Options) *trainer {
	t := &trainer{runtime: runtime, console: options.Console, outDir: options.OutDir, trained: map[training]trainingResult{}}
	for _, c := range plan.Cases {
		t.inputs = append(t.inputs, c.Inputs...)
	}
	return t
}

func (t *trainer) close() {
	if t.root != nil {
		t.root.Close()
	}
}

// prepare finds the device and takes the output root, the first time that something must train.
func (t *trainer) prepare(ctx context.Context) error {
	if t.device == nil && t.deviceErr == nil {
		device, err := t.runtime.Device(ctx, func(event job.Event) { t.console.Progress("device", event) })
		if t.deviceErr = err; err == nil {
			t.device = &device
		}
	}
	if t.deviceErr != nil || t.root != nil {
		return t.deviceErr
	}
	root, err := outdir.Open(t.outDir, t.inputs)
	if err != nil {
		return fmt.Errorf("cannot use the output directory: %w", err)
	}
	t.root = root
	return nil
}

// decodeJob fails on a setting that the job has no field for, so that none can be dropped.
func decodeJob(settings string) (job.Job, error) {
	decoder := json.NewDecoder(strings.NewReader(settings))
	decoder.DisallowUnknownFields()
	var j job.Job
	err := decoder.Decode(&j)
	return j, err
}

// train returns the result of an identical training if there has been one.
func (t *trainer) train(ctx context.Context, id training, j job.Job, c *spec.Case, run string) (*job.Result, error) {
	if earlier, ok := t.trained[id]; ok {
		return earlier.result, earlier.err
	}
	var err error
	if j.OutputDir, err = t.root.Claim(c.Suite, c.Name, run); err != nil {
		return nil, err
	}
	result, err := t.runtime.Run(ctx, j, func(event job.Event) { t.console.Progress(c.Name+", run "+run, event) })
	err = cmp.Or(err, outdir.Seal(j.OutputDir))
	// One case's timeout says nothing about the same job under another's.
	if err == nil || ctx.Err() == nil {
		t.trained[id] = trainingResult{result, err}
	}
	return result, err
}
