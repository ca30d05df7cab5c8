package interp

import (
	"context"
	"slices"
	"time"

	"github.com/trainspec/trainspec/interp/internal/judge"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/interp/internal/waiver"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// Script is a command to audit without a spec.
type Script struct {
	Command []string
	// Dir is the absolute directory that it runs in.
	Dir string
	// Steps is 0 for no limit, which needs Epochs.
	Steps int
	// Dataset, if it is set, is what the script's samples are held against.
	// Tokenizer reads it, in the place of the script's own.
	Dataset   *job.Dataset
	Tokenizer string
	// Allow names the rules and default guards to waive.
	Allow []string
	// Require names the rules that must be checked.
	Require []string
	Timeout time.Duration
	// These are as in job.Job.
	Record, Against string
	// These are as in job.Trainer.
	Epochs      int
	Resume      *[]string
	KeepWrites  []string
	HangTimeout time.Duration
	PassStdin   bool
	// LookupEnv and Environ find the secrets to keep out of reports. They may be nil.
	LookupEnv func(name string) (string, bool)
	Environ   []string
}

func (s Script) name() string { return job.Trainer{Command: s.Command}.ScriptName() }

// CheckProject finds what is wrong with the project's waivers, before any time is spent on the script.
func (s Script) CheckProject() error {
	_, err := waiver.OfProject(s.Dir, s.name())
	return err
}

// Audit watches a script, and reports as Run would on one case.
func Audit(ctx context.Context, script Script, runtime Runtime, options Options) *Report {
	c := &spec.Case{Suite: "audit", Test: script.name(), Name: script.name(), Timeout: script.Timeout, Runs: []spec.Run{{Name: "script"}}}
	plan := spec.NewPlan(spec.Options{LookupEnv: script.LookupEnv, Environ: script.Environ}, script.Command, c)
	in := newInvocation(plan, runtime, options)
	defer in.close()
	return in.runAll(ctx, func(t *trial, ctx context.Context) { t.auditScript(ctx, script) })
}

func (t *trial) auditScript(ctx context.Context, script Script) {
	j := job.Job{
		Trainer: job.Trainer{
			Name: job.Command, Command: script.Command, Dir: script.Dir, Observe: true,
			Epochs: script.Epochs, Resume: script.Resume, KeepWrites: script.KeepWrites, HangTimeout: script.HangTimeout, PassStdin: script.PassStdin,
		},
		Observation: &job.Observation{Stop: true}, Dataset: script.Dataset, Record: script.Record, Against: script.Against,
	}
	if script.Steps > 0 {
		j.MaxSteps = &script.Steps
	}
	if script.Tokenizer != "" {
		j.Model = &job.Model{Tokenizer: script.Tokenizer}
	}
	run := judge.Outcome{Name: t.spec.Runs[0].Name, Job: j}
	var err error
	if run.Result, err = t.trainOnce(ctx, training{}, j, run.Name); err != nil {
		t.verdict.Add(report.Error, stopped(ctx, nil, "The script could not be audited", err))
		return
	}
	run.Named = report.NewRun(run.Result)
	t.verdict.Runs[run.Name], t.verdict.Notes = run.Named, append(t.verdict.Notes, run.Result.Notes...)
	audited := t.audit(spec.Audit{Allow: script.Allow, Require: script.Require}, run)
	for _, finding := range judge.DefaultGuards(run, judge.ByFlag(script.Allow)) {
		if !judge.IsExplained(finding, audited) {
			t.verdict.Add(report.Fail, finding)
		}
	}
	t.recordAudited(audited)
}

// audit records what was checked, and returns what was found.
func (t *trial) audit(check spec.Audit, run judge.Outcome) []report.Finding {
	if run.Result.Audit == nil {
		t.verdict.Add(report.Error, judge.Finding(check.Location, "Nothing to audit", "Run %q was not observed.", run.Name))
		return nil
	}
	if run.Job.Trainer.Resume != nil {
		check.Require = append(slices.Clone(check.Require), "wrong_resume")
	}
	if run.Job.Against != "" {
		check.Require = append(slices.Clone(check.Require), "differs_from_record")
	}
	if reason := run.Result.Audit.Unrecorded; reason != "" {
		t.verdict.Add(report.Error, judge.Finding(check.Location, "The record was not written", "%s is left as it was, because %s.", run.Job.Record, reason))
	}
	ofProject, err := waiver.OfProject(run.Job.Trainer.Dir, run.Job.Trainer.ScriptName())
	if err != nil {
		t.verdict.Add(report.Error, judge.Finding(check.Location, "Cannot read the project's waivers", "%v", err))
	}
	summary, findings := judge.Audit(check, ofProject, run)
	// An error that was found is a verdict, whatever else could not be seen.
	if !slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Severity == spec.Error }) {
		t.verdict.Add(report.Error, judge.Unmet(check, run.Result.Audit)...)
	}
	t.verdict.Audits = append(t.verdict.Audits, summary)
	if replay := run.Result.Audit.Replay; replay != nil {
		t.verdict.Tensors = append(t.verdict.Tensors, report.Tensors{Candidate: run.Name, TensorComparison: *replay})
	}
	return findings
}

func (t *trial) recordAudited(findings []report.Finding) {
	for _, finding := range findings {
		t.verdict.Add(statusOf(finding), finding)
	}
}

// statusOf fails a case only for an error.
func statusOf(f report.Finding) report.Status {
	if f.Severity == spec.Error {
		return report.Fail
	}
	return report.Pass
}
