// Package report holds the verdicts of one invocation. Its JSON is the --json format, and every other view is made from it.
package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// FormatVersion changes only if a JSON name changes its meaning.
const FormatVersion = 1

// Report is the outcome of an invocation.
type Report struct {
	FormatVersion int `json:"format_version"`
	// Version is that of the trainspec that wrote the report.
	Version string `json:"version,omitempty"`
	// Device is nil if nothing had to train.
	Device      *job.Device `json:"device,omitempty"`
	Shard       *Shard      `json:"shard,omitempty"`
	Seconds     float64     `json:"seconds"`
	Interrupted bool        `json:"interrupted,omitempty"`
	// Running is set while a run that is being watched goes on.
	Running bool `json:"running,omitempty"`
	// Diagnostics are about the specs or the call, not about one case.
	Diagnostics spec.Diagnostics `json:"diagnostics,omitempty"`
	Cases       []*Case          `json:"cases"`
	// Sources holds the text of the spec files, by name.
	Sources map[string]string `json:"sources,omitempty"`
}

// Shard is part Index of Count, from 1.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// Case is the verdict on one case.
type Case struct {
	Suite       string          `json:"suite"`
	Name        string          `json:"name"`
	Status      Status          `json:"status"`
	Seconds     float64         `json:"seconds"`
	SkipReason  string          `json:"skip_reason,omitempty"`
	Diagnostics []Finding       `json:"diagnostics"`
	Notes       []string        `json:"notes,omitempty"`
	Runs        map[string]*Run `json:"runs"`
	Audits      []Audit         `json:"audits,omitempty"`
	Tensors     []Tensors       `json:"tensors,omitempty"`
	// Compared names the curves of each `equivalent`, the baseline first.
	Compared []Plot `json:"compared,omitempty"`
	// Launches are those of the external runs, by their names.
	Launches map[string]job.Launch `json:"launches,omitempty"`
	// Bounds are the levels that assertions hold curves to.
	Bounds  []Bound  `json:"bounds,omitempty"`
	Margins []Margin `json:"margins,omitempty"`

	Test        string         `json:"test"`
	Axes        []spec.Axis    `json:"axes,omitempty"`
	Description string         `json:"description,omitempty"`
	Tags        []string       `json:"tags,omitempty"`
	Location    *spec.Location `json:"location,omitempty"`
	// Index is the case's place among all cases, which keeps the order when shards are merged.
	Index int    `json:"index"`
	Rerun string `json:"rerun,omitempty"`
}

// Finding is a diagnostic of a case, with the curves that show it.
type Finding struct {
	spec.Diagnostic
	Plots []Plot `json:"plots,omitempty"`
	// Subjects are set for an audit's finding.
	job.Subjects
	// Allow has the waivers that would fit an audit's finding.
	Allow []string `json:"allow,omitempty"`
}

// Margin is the slack of an inequality over several seeds. It is negative where the inequality does not hold.
type Margin struct {
	Expression string  `json:"expression"`
	Seeds      int     `json:"seeds"`
	Mean       float64 `json:"mean"`
	StdDev     float64 `json:"stddev"`
}

// Bound is a level that an assertion compares a run's metric to.
type Bound struct {
	Run    string  `json:"run"`
	Metric string  `json:"metric"`
	Value  float64 `json:"value"`
}

// Add records findings, and raises the case's status to at least status if there are any.
func (c *Case) Add(status Status, findings ...Finding) {
	if len(findings) > 0 {
		c.Status = max(c.Status, status)
		c.Diagnostics = append(c.Diagnostics, findings...)
	}
}

// AddLaunch keeps a copy, since secrets are hidden in place.
func (c *Case) AddLaunch(run string, launch job.Launch) {
	if c.Launches == nil {
		c.Launches = map[string]job.Launch{}
	}
	launch.Command = slices.Clone(launch.Command)
	if launch.HeldBack != nil {
		launch.HeldBack = launch.HeldBack.Clone()
	}
	c.Launches[run] = launch
}

// FirstError is the first finding that is more than a warning. A case that fails has one.
func (c *Case) FirstError() *Finding {
	for i, finding := range c.Diagnostics {
		if finding.Severity == spec.Error {
			return &c.Diagnostics[i]
		}
	}
	return nil
}

// Errors sums up why a case did not pass.
func (c *Case) Errors() string {
	errors := lists.Filter(c.Diagnostics, func(f Finding) bool { return f.Severity == spec.Error })
	return strings.Join(lists.Map(errors, func(f Finding) string { return f.Summary }), "; ")
}

// Count is the number of cases with a status.
func (r *Report) Count(status Status) int {
	return lists.Count(r.Cases, func(c *Case) bool { return c.Status == status })
}

// Status is the worst of the cases'.
func (r *Report) Status() Status {
	worst := Skip
	for _, c := range r.Cases {
		worst = max(worst, c.Status)
	}
	return worst
}

// Summary is one line such as "3 passed, 1 failed in 2.5s on cpu".
func (r *Report) Summary() string {
	parts := []string{fmt.Sprintf("%d passed", r.Count(Pass))}
	verbs := map[Status]string{Fail: "failed", Error: "could not run", Skip: "skipped"}
	for _, status := range []Status{Fail, Error, Skip} {
		if count := r.Count(status); count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, verbs[status]))
		}
	}
	if n := lists.Count(lists.FlatMap(r.Cases, func(c *Case) []Finding { return c.Diagnostics }), func(f Finding) bool { return f.Severity == spec.Warning }); n > 0 {
		parts = append(parts, english.Plural(n, "warning", ""))
	}
	summary := fmt.Sprintf("%s in %.1fs", strings.Join(parts, ", "), r.Seconds)
	if r.Device != nil {
		summary += fmt.Sprintf(" on %s (%s)", r.Device.Kind, r.Device.Name)
	}
	if r.Running {
		summary += ", still running"
	}
	if r.Interrupted {
		summary += ", interrupted"
	}
	return summary
}

// Group splits cases by a key, in the order that the keys first appear.
func Group[K comparable](cases []*Case, key func(*Case) K) [][]*Case {
	var groups [][]*Case
	place := map[K]int{}
	for _, c := range cases {
		i, seen := place[key(c)]
		if !seen {
			i = len(groups)
			place[key(c)], groups = i, append(groups, nil)
		}
		groups[i] = append(groups[i], c)
	}
	return groups
}
