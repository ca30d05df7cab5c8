package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/baseline"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/hosts"
	"github.com/trainspec/trainspec/runtime/internal/audit/life"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/watch"
	"github.com/trainspec/trainspec/runtime/internal/external/metrics"
	"github.com/trainspec/trainspec/runtime/job"
)

// hashSeed decides the order of a set of strings, and so often that of a vocabulary.
const hashSeed = "PYTHONHASHSEED"

// Observe carries out a job whose trainer is watched. replays is needed only if the request names families to replay.
func Observe(ctx context.Context, j *job.Job, device string, request observer.Request, replays *watch.Replays, progress func(job.Event)) (*job.Result, error) {
	r := newRun(j, device, progress)
	r.replays = replays
	defer replays.Wait()
	request.SaveTokenizer = j.Dataset != nil
	request.Epochs, request.Compares = j.Trainer.Epochs, j.Record != "" || j.Against != ""
	old, err := OpenRecords(j)
	if err != nil {
		return nil, err
	}
	defer func() { r.meeting.Close() }() // that of the last run
	r, watched, log, err := r.observeFitting(ctx, &request)
	var seen *job.Result
	if judged, isJudged := errors.AsType[hosts.Judged](err); isJudged {
		seen, err = judged.Result, nil
	} else if err == nil {
		seen, err = r.judge(ctx, watched, old, request)
		r.meeting.Announce(seen, err)
	}
	if err != nil {
		return nil, err
	}
	result := r.combine(seen, log)
	result.Launch = r.describeLaunch()
	return result, nil
}

// judge adds to the facts what takes further runs, and applies the rules.
func (r *run) judge(ctx context.Context, watched *facts.Run, old *baseline.Record, request observer.Request) (*job.Result, error) {
	j := r.job
	watched.Reported = r.readReported
	if args := j.Trainer.Resume; args != nil {
		watched.Resume = life.Resume(r.outcome(watched), request, *args, r.launcher(ctx))
	}
	if r.device == "cuda" && watched.Lead.Device != r.device {
		return nil, fmt.Errorf("--device cuda was asked for, and the script trains on %s", watched.Lead.Device)
	}
	if j.Dataset != nil {
		j.Follow(slices.Concat(j.Earlier, r.heldBack.Files)) // the script may have made its data
		watched.Dataset = r.readDataset(ctx, watched)
	}
	unrecorded := r.useRecords(ctx, watched, old, request)
	if watched.AddReplay(r.replays.Result); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	result := audit.Result(watched)
	if unrecorded != nil {
		result.Audit.Unrecorded = unrecorded.Error()
	}
	return result, nil
}

// ObserveBatches runs a watched script for some steps, and decodes its rows.
func ObserveBatches(ctx context.Context, j job.Job, device string, steps int, progress func(job.Event)) ([]job.Batch, error) {
	request := observer.Request{StopAfter: steps, SkipProbes: true}
	if j.MaxSteps != nil {
		request.StopAfter = min(steps, *j.MaxSteps)
	}
	j.SharedDir = ""
	watched, _, err := newRun(&j, device, progress).observe(ctx, request)
	if err != nil {
		return nil, err
	}
	batches := slices.DeleteFunc(audit.Batches(watched), func(batch job.Batch) bool { return batch.Step > steps })
	if len(batches) == 0 {
		return nil, errors.New("the script trains no model that was seen to predict tokens, so it has no batches to decode")
	}
	return batches, nil
}

func (r *run) observe(ctx context.Context, request observer.Request) (*facts.Run, metrics.Log, error) {
	l, err := r.prepare(ctx, r.command)
	if err != nil {
		return nil, metrics.Log{}, err
	}
	if o := r.job.Observation; request.StopAfter == 0 && r.job.MaxSteps != nil && (o == nil || o.Stop) {
		request.StopAfter = *r.job.MaxSteps
	}
	if l.insist, err = observer.Install(r.inputPath("observer"), observer.RecordingDir(r.job.OutputDir), request); err != nil {
		return nil, metrics.Log{}, err
	}
	if _, isSet := l.Env[hashSeed]; request.Compares && !isSet && os.Getenv(hashSeed) == "" {
		l.Env[hashSeed] = "0"
	}
	_, logs, err := r.start(ctx, l)
	if err != nil {
		return nil, metrics.Log{}, err
	}
	defer logs.Close()
	w := &watch.Watch{Job: r.job, Command: r.sandboxed, Progress: r.progress, Meeting: r.meeting, Replays: r.replays, Stepped: r.stepped}
	err = w.Follow(ctx)
	r.sandboxed.Stop()
	r.notes = append(r.notes, slices.Compact(w.Notes)...)
	r.recordHeldBack(logs, w.Processes)
	watched, err := w.Facts(ctx, cmp.Or(w.OurFailure(), err))
	if _, isJudged := errors.AsType[hosts.Judged](err); err != nil && w.OurFailure() == nil && !isJudged {
		return nil, metrics.Log{}, r.withOutput(err)
	}
	log, logErr := logs.Read(false)
	return watched, log, cmp.Or(err, logErr)
}

// stepped reports progress, and whether the watchdog trips.
func (r *run) stepped(losses []float64) bool {
	if len(losses) > 0 {
		r.progress(job.Event{Phase: job.Training, Done: int64(len(losses)), Total: int64(r.totalSteps()), Loss: losses[len(losses)-1]})
	}
	return tripsAt(r.job.Watchdog, losses) > 0
}
