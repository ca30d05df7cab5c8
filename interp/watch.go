package interp

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"github.com/trainspec/trainspec/interp/internal/judge"
	"github.com/trainspec/trainspec/interp/internal/outdir"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/interp/internal/waiver"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// WatchRoot makes the output directory, and gives the place within it for the recordings of real runs.
func WatchRoot(out string) (string, error) {
	out, err := filepath.Abs(out)
	if err != nil {
		return "", err
	}
	return filepath.Join(out, "watched"), outdir.CreateIgnored(out)
}

// Watch turns what has been found in a real run so far into reports, and shows each finding once.
type Watch struct {
	script    Script
	plan      *spec.Plan
	ofProject []waiver.Waiver
	console   *Console
	started   time.Time
	shown     map[any]bool
}

// NewWatch reads only a script's command, directory, waivers and environment.
func NewWatch(script Script, console *Console) *Watch {
	ofProject, _ := waiver.OfProject(script.Dir, script.name()) // CheckProject has been asked
	plan := spec.NewPlan(spec.Options{LookupEnv: script.LookupEnv, Environ: script.Environ}, script.Command)
	return &Watch{script: script, plan: plan, ofProject: ofProject, console: console, started: time.Now(), shown: map[any]bool{}}
}

const nothingSeen = "The command must train with PyTorch, in Python 3.9 or later on this machine, without -I, -E or -S, and must keep what PYTHONPATH holds. " +
	"The disk of --out must have 256 MiB free."

// Report takes a nil result if no step has been judged.
func (w *Watch) Report(result *job.Result, notes []string, isRunning bool) *Report {
	seconds := time.Since(w.started).Seconds()
	c := &report.Case{
		Suite: "watch", Name: w.script.name(), Test: w.script.name(), Status: report.Pass, Seconds: seconds,
		Diagnostics: []report.Finding{}, Runs: map[string]*report.Run{}, Notes: notes,
	}
	switch {
	case result != nil:
		w.addAudit(c, result, isRunning)
	case isRunning:
		c.Status, c.SkipReason = report.Skip, "no step has been checked yet"
	default:
		c.Add(report.Error, judge.Finding(nil, "No step was checked", nothingSeen))
	}
	w.plan.Redact(c)
	return &Report{FormatVersion: report.FormatVersion, Seconds: seconds, Running: isRunning, Cases: []*report.Case{c}}
}

func (w *Watch) addAudit(c *report.Case, result *job.Result, isRunning bool) {
	run, check := judge.Outcome{Name: "script", Job: job.Job{Trainer: job.Trainer{Command: w.script.Command}}, Result: result}, spec.Audit{Allow: w.script.Allow}
	summary, findings := judge.Audit(check, w.ofProject, run)
	c.Runs[run.Name], c.Audits = report.NewRun(result), []report.Audit{summary}
	for _, f := range findings {
		// A waiver that has matched nothing so far may still be needed.
		isKnown := slices.ContainsFunc(c.Diagnostics, func(other report.Finding) bool { return f.Rule != "" && keyOf(other) == keyOf(f) })
		if !isKnown && (f.Rule != "" || !isRunning) {
			c.Add(statusOf(f), f)
		}
	}
	if c.Status == report.Pass {
		c.Add(report.Error, judge.Unmet(check, result.Audit)...)
	}
}

func keyOf(f report.Finding) any {
	if f.Rule == "" {
		return f.Detail
	}
	at := cmp.Or(f.Location, &spec.Location{})
	return [...]any{f.Rule, f.Severity, f.Summary, at.File, at.Line}
}

// Show prints what is new in a report. Once the run has ended, it closes with what was checked.
func (w *Watch) Show(r *Report) {
	c := r.Cases[0]
	for _, f := range c.Diagnostics {
		if !w.shown[keyOf(f)] {
			w.shown[keyOf(f)] = true
			w.console.Found(f)
		}
	}
	if !r.Running {
		w.console.Closing(c)
		w.console.Summary(r)
		return
	}
	for _, note := range c.Notes {
		if !w.shown[note] {
			w.shown[note] = true
			w.console.Line("trainspec: " + spec.Printable(note))
		}
	}
}
