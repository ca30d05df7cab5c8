package judge

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/trainspec/trainspec/docs/rules"
	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/interp/internal/waiver"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

var severities = map[job.Severity]spec.Severity{job.Error: spec.Error, job.Warning: spec.Warning, job.Note: spec.Note}

// explainedBy lists, for a guard, the rules whose errors name its cause.
var explainedBy = map[string][]string{
	spec.NonfiniteLoss:      {"nonfinite"},
	spec.NonfiniteGradient:  {"nonfinite"},
	spec.NonfiniteWeights:   {"nonfinite"},
	spec.NotResumed:         {"optimizer_state"},
	spec.NoSupervisedTokens: {"nonfinite"},
	spec.UnmovedWeights:     {"no_gradient", "not_in_optimizer", "wrong_accumulation", "wrong_update", "lost_updates", "wrong_schedule"},
}

// Audit gives a watched run's findings, errors first, without those that the check or the project allows.
func Audit(check spec.Audit, ofProject []waiver.Waiver, o Outcome) (report.Audit, []report.Finding) {
	found := o.Result.Audit
	summary := report.Audit{
		Run: o.Name, Seen: slices.Clone(found.Seen), Brief: found.Brief, Held: append([]string{}, found.Held...), Allowed: []string{},
		Unchecked: append([]job.Unchecked{}, found.Unchecked...), Timeline: found.Timeline, Waivers: slices.Clone(ofProject),
	}
	if b := found.Batch; b != nil {
		summary.Batch = &job.WeighedBatch{Step: b.Step, Rows: slices.Clone(b.Rows), IsCut: b.IsCut} // secrets are hidden in place
	}
	for _, text := range lists.Filter(check.Allow, func(text string) bool { return rules.Text(waiver.Waiver{Text: text}.Rule()) != "" }) {
		summary.Waivers = append(summary.Waivers, waiver.Waiver{Text: text, Reason: check.Reasons[text], File: cmp.Or(check.Location, &spec.Location{}).File})
	}
	var findings []report.Finding
	for _, severity := range []job.Severity{job.Error, job.Warning, job.Note} {
		for _, f := range lists.Filter(found.Findings, func(f job.Finding) bool { return f.Severity == severity }) {
			if isAllowed, rest := waiver.Apply(summary.Waivers, f); isAllowed {
				summary.Allowed = append(summary.Allowed, f.Rule)
			} else {
				findings = append(findings, reported(f, rest, check, o.Job.Trainer.ScriptName()))
			}
		}
	}
	summary.Allowed = slices.Compact(summary.Allowed)
	return summary, append(findings, unmatched(summary, check)...)
}

// reported is given the names that no waiver matches.
func reported(f job.Finding, rest []string, check spec.Audit, script string) report.Finding {
	if under := locate(f.Under, script); under != nil {
		f.Detail += fmt.Sprintf("\nIt is a part of the training that %s:%d starts.", under.File, under.Line)
	}
	if len(rest) < len(waiver.Names(f)) {
		f.Detail += "\nThese are not allowed: " + strings.Join(rest, ", ") + "."
	}
	fitting := waiver.Fitting(f.Rule, rest)
	if check.Location != nil {
		f.Detail += fmt.Sprintf("\nIf it is meant, add to the audit's allow: %s", strings.Join(lists.Map(fitting, strconv.Quote), ", "))
	} else {
		f.Detail += "\nIf it is meant: --allow=" + quoteForShell(strings.Join(fitting, ","))
	}
	return report.Finding{Subjects: f.Subjects, Allow: fitting, Diagnostic: spec.Diagnostic{
		Severity: severities[f.Severity], Rule: f.Rule, Summary: f.Summary, Detail: f.Detail, Location: cmp.Or(locate(f.At, script), check.Location),
	}}
}

func quoteForShell(fitting string) string {
	if strings.ContainsAny(fitting, "* ") {
		return "'" + fitting + "'"
	}
	return fitting
}

// unmatched passes over the waivers of rules that were not checked, which may still be needed.
func unmatched(summary report.Audit, check spec.Audit) (notes []report.Finding) {
	for _, w := range summary.Waivers {
		if w.Matched || slices.ContainsFunc(summary.Unchecked, func(u job.Unchecked) bool { return u.Rule == w.Rule() && !u.DoesNotApply }) {
			continue
		}
		note := Finding(nil, "A waiver matches nothing", "%s, from %s, applies to no finding. Remove it, or it may hide a later bug.", w.Text, cmp.Or(relative(w.File), "--allow"))
		if note.Severity = spec.Note; slices.Contains(check.Allow, w.Text) {
			note.Location = check.Location
		}
		notes = append(notes, note)
	}
	return notes
}

// Unmet says why an audit cannot pass whatever it found: it saw too little, or could not check a rule that is required.
func Unmet(check spec.Audit, found *job.Audit) (findings []report.Finding) {
	if found.Blind != "" {
		return []report.Finding{Finding(check.Location, "The script could not be audited", "The audit does not pass, because %s.", found.Blind)}
	}
	for _, u := range found.Unchecked {
		if slices.Contains(check.Require, u.Rule) {
			finding := Finding(check.Location, "A rule that was asked for could not be checked", "%s was not checked: %s.", u.Rule, u.Reason)
			finding.Rule = u.Rule
			findings = append(findings, finding)
		}
	}
	return findings
}

// IsExplained reports whether an audit's finding names the cause of a guard's.
func IsExplained(guard report.Finding, audited []report.Finding) bool {
	return slices.ContainsFunc(audited, func(f report.Finding) bool {
		return f.Severity == spec.Error && slices.Contains(explainedBy[guard.Rule], f.Rule)
	})
}

func locate(line *job.SourceLine, script string) *spec.Location {
	if line == nil {
		return nil
	}
	at := &spec.Location{File: relative(line.File), Line: line.Line, EndLine: line.Line, Snippet: []string{line.Text}, EndColumn: utf8.RuneCountInString(line.Text) + 1}
	at.Column = at.EndColumn - utf8.RuneCountInString(strings.TrimLeft(line.Text, " \t"))
	if !filepath.IsAbs(line.File) && filepath.Ext(script) == ".ipynb" { // it is a cell
		at.File = script + ":" + line.File
	}
	return at
}

func relative(path string) string {
	dir, _ := os.Getwd() // without it, the path stays absolute
	if within, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(within) {
		return within
	}
	return path
}
