package interp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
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
	// underWay is closed when the training ends, and is nil from then on.
	underWay chan struct{}
	trainer  *spec.Case
}

// prepare takes the output root and finds the device, the first time that a case needs each.
func (in *invocation) prepare(ctx context.Context, c *spec.Case) error {
	if in.root == nil && len(c.Runs) > 0 {
		root, err := outdir.Open(in.OutDir, in.plan.Inputs())
		if err != nil {
			return fmt.Errorf("cannot use the output directory: %w", err)
		}
		in.root = root
	}
	if !slices.ContainsFunc(c.Runs, func(run spec.Run) bool { return run.Native }) {
		return nil
	}
	if in.device == nil && in.deviceErr == nil {
		progress, done := in.follow("device")
		defer done()
		device, err := in.runtime.Device(ctx, progress)
		if err != nil && ctx.Err() != nil {
			return err // which says nothing about the device
		}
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

// trainOnce returns the result of an identical training if there has been one, or is one under way.
func (t *trial) trainOnce(ctx context.Context, id training, j job.Job, run string) (result *job.Result, err error) {
	defer func() {
		if failure, ok := errors.AsType[*job.TrainerError](err); ok {
			t.verdict.AddLaunch(run, failure.Launch)
		} else if err == nil && result.Launch != nil {
			t.verdict.AddLaunch(run, *result.Launch)
		}
	}()
	for t.trained[id].underWay != nil {
		ended := t.trained[id].underWay
		t.aside(func() {
			select {
			case <-ended:
			case <-ctx.Done():
			}
		})
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	if earlier, ok := t.trained[id]; ok {
		return earlier.result, earlier.err
	}
	underWay := make(chan struct{})
	defer close(underWay)
	t.trained[id] = trainingResult{underWay: underWay}
	result, err = t.trainAfresh(ctx, id, j, run)
	t.trained[id] = trainingResult{result: result, err: err, trainer: t.spec}
	// One case's timeout says nothing about the same job under another's.
	if err != nil && ctx.Err() != nil {
		delete(t.trained, id)
	}
	return result, err
}

func (t *trial) trainAfresh(ctx context.Context, id training, j job.Job, run string) (result *job.Result, err error) {
	owner, foreseen := t.firstUses[id.settings]
	if !foreseen || id.attempt > 0 {
		owner = firstUse{t.spec, run}
	}
	if id.fault != "" {
		owner.run += " with " + id.fault
	}
	place := []string{owner.c.Suite, owner.c.Name, owner.run}
	t.plan.Redact(&place)
	if j.OutputDir, err = t.root.Claim(place...); err != nil {
		return nil, err
	}
	j.SharedDir = t.root.Given

	progress, done := t.follow(owner.c.Name + ", run " + owner.run)
	defer done()
	t.aside(func() {
		if id.fault == "" {
			result, err = t.runtime.Run(ctx, j, progress)
		} else {
			result, err = t.mutator.Run(ctx, j, id.fault, progress)
		}
		err = cmp.Or(err, t.maskLog(j.OutputDir), outdir.Seal(j.OutputDir))
	})
	return result, err
}

// forget drops what a trial has trained, so that another go at its case has the same work to do.
func (in *invocation) forget(t *trial) {
	maps.DeleteFunc(in.trained, func(id training, done trainingResult) bool { return done.trainer == t.spec && id.fault == t.fault })
}
