package interp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/trainspec/trainspec/interp/internal/judge"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/spec"
)

// caseRun is one case on its way to a verdict.
type caseRun struct {
	spec    *spec.Case
	trainer *trainer
	verdict *report.Case

	finished []*finishedRun
	results  spec.Results
	// mishaps are what expect_error can expect.
	mishaps []mishap
}

type finishedRun struct {
	judge.Outcome
	location *spec.Location
	training training
}

// mishap is a run that was refused, could not be carried out, or tripped a guard.
type mishap struct {
	run     string
	status  report.Status
	finding report.Finding
}

func runCase(ctx context.Context, c *spec.Case, t *trainer, verdict *report.Case) {
	verdict.Status = report.Pass
	// Installing a plugin is no part of the case's time.
	if len(c.Runs) > 0 {
		if err := t.prepare(ctx); err != nil {
			verdict.Add(report.Error, stopped(ctx, c, c.Location, "Cannot start training", err))
			return
		}
	}
	start := time.Now()
	defer func() { verdict.Seconds = time.Since(start).Seconds() }()
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}

	r := &caseRun{spec: c, trainer: t, verdict: verdict, results: spec.Results{}}
	for _, run := range c.Runs {
		if !r.start(ctx, run) {
			break
		}
	}
	r.judge(ctx)
}

// start resolves a run, now that those before it have finished, and trains it. It reports whether it finished.
func (r *caseRun) start(ctx context.Context, run spec.Run) bool {
	settings, refusals := r.spec.Job(run.Name, r.results)
	for _, refusal := range refusals {
		r.mishaps = append(r.mishaps, mishap{run.Name, report.Error, report.Finding{Diagnostic: refusal}})
	}
	return refusals == nil && r.train(ctx, run, training{settings: string(settings)}) != nil
}

// train records the run's results, in the place of any earlier ones. It returns nil after a mishap.
func (r *caseRun) train(ctx context.Context, run spec.Run, id training) *finishedRun {
	done := &finishedRun{Outcome: judge.Outcome{Name: run.Name}, location: run.Location, training: id}
	var err error
	if done.Job, err = decodeJob(id.settings); err == nil {
		done.Result, err = r.trainer.train(ctx, id, done.Job, r.spec, run.Name)
	}
	if err == nil {
		r.verdict.Runs[run.Name] = report.NewRun(done.Result)
		r.results[run.Name], err = json.Marshal(r.verdict.Runs[run.Name])
	}
	if err != nil {
		summary := fmt.Sprintf("Run %q could not be carried out", run.Name)
		r.mishaps = append(r.mishaps, mishap{run.Name, report.Error, stopped(ctx, r.spec, run.Location, summary, err)})
		return nil
	}
	r.finished = append(slices.DeleteFunc(r.finished, func(old *finishedRun) bool { return old.Name == run.Name }), done)
	return done
}

func (r *caseRun) find(name string) *finishedRun {
	for _, run := range r.finished {
		if run.Name == name {
			return run
		}
	}
	return nil
}

// stopped explains an error, which the end of the context may have caused.
func stopped(ctx context.Context, c *spec.Case, at *spec.Location, summary string, err error) report.Finding {
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return judge.Finding(at, "Timed out", "The case took longer than its timeout of %v.", c.Timeout)
	case ctx.Err() != nil:
		return judge.Finding(at, "Interrupted", "")
	}
	return judge.Finding(at, summary, "%v", err)
}
