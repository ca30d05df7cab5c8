package external

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/external/metrics"
	"github.com/trainspec/trainspec/runtime/job"
)

// Observe carries out a job whose trainer is watched.
func Observe(ctx context.Context, j *job.Job, device string, request observer.Request, progress func(job.Event)) (*job.Result, error) {
	r := newRun(j, device, progress)
	request.SaveTokenizer = j.Dataset != nil
	watched, log, err := r.observe(ctx, request)
	if err != nil {
		return nil, err
	}
	if device == "cuda" && watched.Device() != device {
		return nil, fmt.Errorf("--device cuda was asked for, and the script trains on %s", watched.Device())
	}
	if j.Dataset != nil {
		j.Follow(slices.Concat(j.Earlier, r.heldBack.Files)) // the script may have made its data
		if watched.Dataset = r.readDataset(ctx, watched); ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	result := r.combine(watched.Result(), log)
	result.Launch = r.describeLaunch()
	return result, nil
}

// ObserveBatches runs a watched script for some steps, and decodes its rows.
func ObserveBatches(ctx context.Context, j job.Job, device string, steps int, progress func(job.Event)) ([]job.Batch, error) {
	request := observer.Request{StopAfter: steps, SkipProbes: true}
	if j.MaxSteps != nil {
		request.StopAfter = min(steps, *j.MaxSteps)
	}
	watched, _, err := newRun(&j, device, progress).observe(ctx, request)
	if err != nil {
		return nil, err
	}
	batches := slices.DeleteFunc(watched.Batches(), func(batch job.Batch) bool { return batch.Step > steps })
	if len(batches) == 0 {
		return nil, errors.New("the script trains no model that was seen to predict tokens, so it has no batches to decode")
	}
	return batches, nil
}

func (r *run) observe(ctx context.Context, request observer.Request) (*audit.Run, metrics.Log, error) {
	l, err := r.prepare(ctx, r.command)
	if err != nil {
		return nil, metrics.Log{}, err
	}
	if o := r.job.Observation; request.StopAfter == 0 && r.job.MaxSteps != nil && (o == nil || o.Stop) {
		request.StopAfter = *r.job.MaxSteps
	}
	dir := observer.RecordingDir(r.job.OutputDir)
	if l.insist, err = observer.Install(r.inputPath("observer"), dir, request); err != nil {
		return nil, metrics.Log{}, err
	}
	_, logs, err := r.start(ctx, l)
	if err != nil {
		return nil, metrics.Log{}, err
	}
	defer logs.Close()
	w := &watch{run: r, reader: record.NewReader(os.DirFS(dir))}
	err = w.follow(ctx)
	r.sandboxed.Stop()
	r.recordHeldBack(logs, w.processes)
	if failure := w.ourFailure(); failure != nil {
		return nil, metrics.Log{}, failure
	}
	var watched *audit.Run
	if err == nil {
		watched, err = w.facts()
	}
	if err != nil {
		return nil, metrics.Log{}, r.withOutput(err)
	}
	log, err := logs.Read(false)
	return watched, log, err
}
