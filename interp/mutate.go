package interp

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// Mutator injects known training bugs into jobs.
type Mutator struct {
	Faults []job.Fault
	// Applies says cheaply whether a fault could touch a job.
	Applies func(fault string, j job.Job) bool
	Run     func(ctx context.Context, j job.Job, fault string, progress func(job.Event)) (*job.Result, error)
}

// Mutate runs the selected cases as they are and, if they pass, once more with each fault until one catches it.
// It neither updates snapshots nor locates differences.
func Mutate(ctx context.Context, plan *spec.Plan, runtime Runtime, mutator Mutator, options Options) *Mutations {
	start := time.Now()
	options.Update, options.Locate = false, nil
	in := newInvocation(plan, runtime, options)
	defer in.close()

	m := &Mutations{FormatVersion: report.FormatVersion, Unmutated: in.runAll(ctx, (*trial).followSpec), Faults: []report.Mutant{}}
	in.Console.Summary(m.Unmutated)
	if m.Unmutated.Status() == report.Pass && ctx.Err() == nil {
		in.mutator = &mutator
		cases, _ := in.Selection.Of(plan) // the unmutated run has reported the diagnostics
		m.Faults = append(m.Faults, in.tryFaults(ctx, cases)...)
	}
	m.Interrupted, m.Seconds = ctx.Err() != nil, time.Since(start).Seconds()
	return m
}

// tryFaults tries faults side by side. Each goes through the cases in order, so the same one catches it whatever Jobs is.
func (in *invocation) tryFaults(ctx context.Context, cases []*spec.Case) (mutants []report.Mutant) {
	in.mu.Lock()
	defer in.mu.Unlock()
	underWay := make(chan struct{}, in.Jobs)
	begin := func(fault job.Fault) func() *report.Mutant {
		in.aside(func() { underWay <- struct{}{} })
		return func() *report.Mutant {
			defer func() { <-underWay }()
			if mutant := in.tryFault(ctx, fault, cases); ctx.Err() == nil {
				return &mutant
			}
			return nil
		}
	}
	inOrder(in, in.mutator.Faults, lists.Range(0, len(in.mutator.Faults)), begin, func(_ job.Fault, await func() *report.Mutant) {
		if mutant := await(); mutant != nil {
			mutants = append(mutants, *mutant)
			in.Console.Mutant(*mutant)
		}
	})
	return mutants
}

func (in *invocation) tryFault(ctx context.Context, fault job.Fault, cases []*spec.Case) report.Mutant {
	mutant := report.Mutant{Number: fault.Number, Name: fault.Name, Description: fault.Description, Status: report.NotApplicable}
	tried := false
	for _, c := range cases {
		if ctx.Err() != nil || !slices.ContainsFunc(in.jobs[c], func(j job.Job) bool { return in.mutator.Applies(fault.Name, j) }) {
			continue
		}
		s := in.takeSeat(ctx, in.alone[c])
		if s == nil {
			break
		}
		tried = true
		// A case that fails where the fault never acted is flaky, and catches nothing.
		switch t := in.runSeated(ctx, s, c, fault.Name, (*trial).followSpec, func(*report.Case) {}); {
		case t.mutated && t.verdict.Status > report.Pass:
			mutant.Status, mutant.CaughtBy, mutant.Snippet = report.Caught, t.verdict, ""
			return mutant
		case t.mutated:
			mutant.Status, mutant.Snippet = report.Survived, fault.Snippet
		}
	}
	if mutant.Status == report.NotApplicable {
		mutant.Reason = in.whyNotApplicable(fault, tried)
	}
	return mutant
}

func (in *invocation) whyNotApplicable(fault job.Fault, tried bool) string {
	reaches := func(j job.Job) bool { return j.Trainer.Name == job.Native || j.Trainer.Observe && fault.InScripts }
	switch {
	case tried:
		return "it was injected, and found nothing to change: it needs a run with " + fault.Needs
	case slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(in.jobs))...), reaches):
		return "it needs a run with " + fault.Needs
	case fault.InScripts:
		return "it needs the built-in trainer, or one with observe = true"
	}
	return "it needs the built-in trainer"
}
