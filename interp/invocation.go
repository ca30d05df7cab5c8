package interp

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/interp/internal/outdir"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// invocation is what the cases of one call share.
type invocation struct {
	Options
	plan    *spec.Plan
	runtime Runtime
	// mutator is nil unless faults are injected.
	mutator *Mutator

	seats *semaphore.Weighted

	// mu is held for all but waiting, since the cases of a plan cannot be evaluated at the same time.
	mu sync.Mutex
	// arrivals counts the seats ever taken, and seated those that are held.
	arrivals, seated int
	alone            map[*spec.Case]bool
	// firstUses is by a job's settings.
	firstUses map[string]firstUse
	root      *outdir.Root
	device    *job.Device
	deviceErr error
	trained   map[training]trainingResult
	// jobs holds what each case has trained.
	jobs map[*spec.Case][]job.Job
}

func newInvocation(plan *spec.Plan, runtime Runtime, options Options) *invocation {
	options.Jobs = max(1, options.Jobs)
	return &invocation{
		Options: options, plan: plan, runtime: runtime, alone: map[*spec.Case]bool{}, firstUses: map[string]firstUse{},
		trained: map[training]trainingResult{}, jobs: map[*spec.Case][]job.Job{},
	}
}

func (in *invocation) close() {
	if in.root != nil {
		in.root.Close()
	}
}

func (in *invocation) runAll(ctx context.Context, body caseBody) *Report {
	in.mu.Lock()
	defer in.mu.Unlock()
	start := time.Now()
	r := &Report{FormatVersion: report.FormatVersion, Shard: in.Selection.Shard, Cases: []*report.Case{}, Sources: map[string]string{}}
	for name, text := range in.plan.Sources {
		r.Sources[name] = string(text)
	}
	in.plan.Redact(&r.Sources)
	var cases []*spec.Case
	cases, r.Diagnostics = in.Selection.Of(in.plan)

	index := make(map[*spec.Case]int, len(in.plan.Cases))
	for i, c := range in.plan.Cases {
		index[c] = i
	}
	in.foresee(ctx, cases)
	in.seats = semaphore.NewWeighted(int64(in.Jobs))
	r.Cases = append(r.Cases, in.runCases(ctx, cases, body)...)
	for i, c := range cases {
		r.Cases[i].Index = index[c]
	}
	r.Device, r.Interrupted, r.Seconds = in.device, ctx.Err() != nil, time.Since(start).Seconds()
	return r
}

// runCases shows each verdict once those before it have fallen.
func (in *invocation) runCases(ctx context.Context, cases []*spec.Case, body caseBody) (verdicts []*report.Case) {
	only := lists.Count(cases, func(c *spec.Case) bool { return !c.Skipped }) == 1
	// A case's context derives from that of the one before, so that a failure can stop all that follow it.
	following, release := context.WithCancel(ctx)
	defer release()
	begin := func(c *spec.Case) func() *report.Case {
		own := following
		narrowed, stopFollowing := context.WithCancel(own)
		following = narrowed
		s := in.takeSeat(own, only || in.alone[c])
		return func() *report.Case {
			if s == nil {
				return nil
			}
			return in.runSeated(own, s, c, "", body, func(verdict *report.Case) {
				if in.FailFast && verdict.Status > report.Pass {
					stopFollowing()
				}
			}).verdict
		}
	}
	failed := false
	inOrder(in, cases, in.startOrder(cases), begin, func(c *spec.Case, await func() *report.Case) {
		unwanted := failed && in.FailFast
		if !unwanted && ctx.Err() == nil {
			in.Console.Begin(c.Suite)
		}
		verdict := await()
		switch {
		case ctx.Err() != nil && (verdict == nil || unwanted):
			verdict = in.skip(c, "interrupted")
		case unwanted:
			verdict = in.skip(c, "an earlier case failed")
		default:
			in.Console.Verdict(verdict)
		}
		verdicts, failed = append(verdicts, verdict), failed || verdict.Status > report.Pass
	})
	return verdicts
}

func (in *invocation) newVerdict(c *spec.Case) *report.Case {
	verdict := &report.Case{
		Suite: c.Suite, Name: c.Name, Status: report.Pass, Diagnostics: []report.Finding{}, Runs: map[string]*report.Run{},
		Test: c.Test, Axes: slices.Clone(c.Axes), Description: c.Description, Tags: slices.Clone(c.Tags), Location: c.Location,
	}
	if in.Rerun != nil {
		verdict.Rerun = in.Rerun(c)
	}
	return verdict
}

func (in *invocation) skip(c *spec.Case, reason string) *report.Case {
	verdict := in.newVerdict(c)
	verdict.Status, verdict.SkipReason = report.Skip, reason
	in.plan.Redact(verdict)
	return verdict
}

// follow shows a subject's events until done is called.
func (in *invocation) follow(subject string) (progress func(job.Event), done func()) {
	in.plan.Redact(&subject)
	show, done := in.Console.Follow(subject)
	return func(event job.Event) {
		in.plan.Redact(&event)
		show(event)
	}, done
}
