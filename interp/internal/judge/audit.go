package judge

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/trainspec/trainspec/interp/internal/report"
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

// Audit gives a watched run's findings, errors first, without those of the rules that are allowed.
func Audit(check spec.Audit, o Outcome) (report.Audit, []report.Finding) {
	found := o.Result.Audit
	summary := report.Audit{
		Run: o.Name, Seen: slices.Clone(found.Seen), Held: append([]string{}, found.Held...), Allowed: []string{},
		Unchecked: append([]job.Unchecked{}, found.Unchecked...), Timeline: found.Timeline,
	}
	var findings []report.Finding
	for _, severity := range []job.Severity{job.Error, job.Warning, job.Note} {
		for _, f := range found.Findings {
			switch {
			case f.Severity != severity:
			case slices.Contains(check.Allow, f.Rule):
				summary.Allowed = append(summary.Allowed, f.Rule)
			default:
				findings = append(findings, report.Finding{Subjects: f.Subjects, Diagnostic: spec.Diagnostic{
					Severity: severities[f.Severity], Rule: f.Rule, Summary: f.Summary, Detail: f.Detail, Location: cmp.Or(locate(f.At), check.Location),
				}})
			}
		}
	}
	summary.Allowed = slices.Compact(summary.Allowed)
	return summary, findings
}

// IsExplained reports whether an audit's finding names the cause of a guard's.
func IsExplained(guard report.Finding, audited []report.Finding) bool {
	return slices.ContainsFunc(audited, func(f report.Finding) bool {
		return f.Severity == spec.Error && slices.Contains(explainedBy[guard.Rule], f.Rule)
	})
}

func locate(line *job.SourceLine) *spec.Location {
	if line == nil {
		return nil
	}
	at := &spec.Location{File: line.File, Line: line.Line, EndLine: line.Line, Snippet: []string{line.Text}, EndColumn: utf8.RuneCountInString(line.Text) + 1}
	at.Column = at.EndColumn - utf8.RuneCountInString(strings.TrimLeft(line.Text, " \t"))
	dir, _ := os.Getwd() // without it, the path stays absolute
	if relative, err := filepath.Rel(dir, line.File); err == nil && filepath.IsLocal(relative) {
		at.File = relative
	}
	return at
}
