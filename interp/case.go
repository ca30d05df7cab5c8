package interp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/interp/internal/judge"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// trial is one pass over a case's runs and checks.
type trial struct {
	*invocation
	spec    *spec.Case
	verdict *report.Case
	// fault is injected into the runs that it applies to, and replica is added to the seeds of those that repeat.
	fault   string
	replica int
	// alone is set while no other case runs.
	alone bool

	finished []*finishedRun
	results  spec.Results
	// changes are what its runs so far would have done to files. Later runs and checks see them as done.
	changes job.FileChanges
	// mishaps are what expect_error can expect.
	mishaps []mishap
	// audited holds what audit blocks found, by run.
	audited map[string][]report.Finding
	// mutated is set once the fault has acted, or has stopped a run.
	mutated bool
	// timedOut is set if the case's timeout passed.
	timedOut bool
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

// caseBody trains and judges a case.
type caseBody func(*trial, context.Context)

// runCase returns the finished trial. The caller holds the lock.
func (in *invocation) runCase(ctx context.Context, c *spec.Case, fault string, alone bool, body caseBody) *trial {
	t := in.newTrial(c, fault, 0, alone)
	if c.Skipped {
		t.verdict = in.skip(c, c.SkipReason)
		return t
	}
	defer in.plan.Redact(t.verdict)
	// Installing a plugin is no part of the case's time.
	if err := in.prepare(ctx, c); err != nil {
		t.verdict.Add(report.Error, stopped(ctx, c.Location, "Cannot start training", err))
		return t
	}
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("the case took longer than its timeout of %v", c.Timeout))
		defer cancel()
	}
	start := time.Now()
	body(t, ctx)
	t.verdict.Seconds, t.timedOut = time.Since(start).Seconds(), errors.Is(ctx.Err(), context.DeadlineExceeded)
	return t
}

func (t *trial) followSpec(ctx context.Context) {
	t.trainAll(ctx)
	assertions := t.judge(ctx)
	if t.fault == "" && t.verdict.Status < report.Error && t.spec.Expects == nil {
		t.measureNoise(ctx, assertions)
	}
}

func (in *invocation) newTrial(c *spec.Case, fault string, replica int, alone bool) *trial {
	return &trial{
		invocation: in, spec: c, verdict: in.newVerdict(c), fault: fault, replica: replica, alone: alone,
		results: spec.Results{}, audited: map[string][]report.Finding{},
	}
}

// trainAll resolves each run once those before it have finished, and stops at the first that does not.
func (t *trial) trainAll(ctx context.Context) {
	for _, run := range t.spec.Runs {
		if len(run.Unpassed) > 0 {
			t.note("run %s: its trainer block never reads %s", run.Name, strings.Join(run.Unpassed, ", "))
		}
		settings, refusals := t.declared(ctx).Job(run.Name, t.replica, t.results)
		for _, refusal := range refusals {
			t.mishaps = append(t.mishaps, mishap{run.Name, report.Error, report.Finding{Diagnostic: refusal}})
		}
		if refusals != nil || t.train(ctx, run, training{settings: string(settings)}) == nil {
			return
		}
	}
}

// train records the run's results, in the place of any earlier ones. It returns nil after a mishap.
func (t *trial) train(ctx context.Context, run spec.Run, id training) *finishedRun {
	done := &finishedRun{Outcome: judge.Outcome{Name: run.Name}, location: run.Location, training: id}
	if err := t.obtain(ctx, done); err != nil {
		summary := fmt.Sprintf("Run %q could not be carried out", run.Name)
		t.mishaps = append(t.mishaps, mishap{run.Name, report.Error, stopped(ctx, run.Location, summary, err)})
		return nil
	}
	t.finished = append(slices.DeleteFunc(t.finished, func(old *finishedRun) bool { return old.Name == run.Name }), done)
	return done
}

func (t *trial) obtain(ctx context.Context, run *finishedRun) (err error) {
	if run.Job, err = decodeJob(run.training.settings); err != nil {
		return err
	}
	if run.Job.Shares = !t.alone; t.Update {
		run.Job.Record, run.Job.Against = run.Job.Against, ""
	}
	run.Job.Follow(t.changes)
	if t.fault == "" {
		t.jobs[t.spec] = append(t.jobs[t.spec], run.Job)
	} else if t.mutator.Applies(t.fault, run.Job) {
		run.training.fault = t.fault
	}
	if run.Result, err = t.trainOnce(ctx, run.training, run.Job, run.Name); err != nil {
		t.mutated = t.mutated || run.training.fault != ""
		return err
	}
	if launch := run.Result.Launch; launch != nil && launch.HeldBack != nil {
		t.changes = slices.Concat(t.changes, launch.HeldBack.Files)
	}
	t.mutated = t.mutated || run.Result.Mutated
	run.Named = report.NewRun(run.Result)
	t.verdict.Runs[run.Name] = run.Named
	t.results[run.Name], err = json.Marshal(run.Named.Only(func(result ...string) bool { return t.spec.Reads(run.Name, result...) }))
	return err
}

// declared is the case for evaluating now.
func (t *trial) declared(ctx context.Context) *spec.Case {
	if len(t.changes) == 0 {
		return t.spec.Until(ctx)
	}
	return t.spec.Until(ctx).Seeing(t.changes.Locate)
}

func (t *trial) find(name string) *finishedRun {
	return lists.Find(t.finished, func(run *finishedRun) bool { return run.Name == name })
}

func (t *trial) note(format string, args ...any) {
	t.verdict.Notes = append(t.verdict.Notes, fmt.Sprintf(format, args...))
}

// stopped explains an error, which the end of the context may have caused.
func stopped(ctx context.Context, at *spec.Location, summary string, err error) report.Finding {
	switch cause := context.Cause(ctx); {
	case errors.Is(ctx.Err(), context.Canceled):
		return judge.Finding(at, "Interrupted", "")
	case cause != nil && errors.Is(err, cause):
		summary = "Timed out"
	case cause != nil:
		summary, err = "Timed out", cause
	}
	return judge.Finding(at, summary, "%v", err)
}
