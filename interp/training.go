package interp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/interp/internal/outdir"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// training identifies a job, so that each distinct one is trained once.
type training struct {
	settings string
	// attempt counts from 0, and is higher where a job is trained again on purpose.
	attempt int
	fault   string
}

type trainingResult struct {
	result *job.Result
	err    error
}

// prepare takes the output root and finds the device, the first time that a case needs each.
func (in *invocation) prepare(ctx context.Context, c *spec.Case) error {
	if in.root == nil && len(c.Runs) > 0 {
		var inputs []string
		for _, other := range in.plan.Cases {
			inputs = append(inputs, other.Inputs...)
		}
		root, err := outdir.Open(in.OutDir, inputs)
		if err != nil {
			return fmt.Errorf("cannot use the output directory: %w", err)
		}
		in.root = root
	}
	if !slices.ContainsFunc(c.Runs, func(run spec.Run) bool { return run.Native }) {
		return nil
	}
	if in.device == nil && in.deviceErr == nil {
		device, err := in.runtime.Device(ctx, in.progress("device"))
		if in.deviceErr = err; err == nil {
			in.device = &device
		}
	}
	return in.deviceErr
}

// decodeJob fails on a setting that the job has no field for, so that none can be dropped.
func decodeJob(settings string) (job.Job, error) {
	decoder := json.NewDecoder(strings.NewReader(settings))
	decoder.DisallowUnknownFields()
	var j job.Job
	err := decoder.Decode(&j)
	return j, err
}

// trainOnce returns the result of an identical training if there has been one.
func (in *invocation) trainOnce(ctx context.Context, id training, j job.Job, c *spec.Case, run string) (*job.Result, error) {
	if earlier, ok := in.trained[id]; ok {
		return earlier.result, earlier.err
	}
	if id.fault != "" {
		run += " with " + id.fault
	}
	place := []string{c.Suite, c.Name, run}
	in.plan.Redact(&place)
	var err error
	if j.OutputDir, err = in.root.Claim(place...); err != nil {
		return nil, err
	}

	var result *job.Result
	if progress := in.progress(c.Name + ", run " + run); id.fault == "" {
		result, err = in.runtime.Run(ctx, j, progress)
	} else {
		result, err = in.mutator.Run(ctx, j, id.fault, progress)
	}
	err = cmp.Or(err, outdir.Seal(j.OutputDir))
	// One case's timeout says nothing about the same job under another's.
	if err == nil || ctx.Err() == nil {
		in.trained[id] = trainingResult{result, err}
	}
	return result, err
}
