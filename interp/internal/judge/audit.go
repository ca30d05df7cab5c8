package judge

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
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
			switch isAllowed, rest := waive(f, check.Allow); {
			case f.Severity != severity:
			case isAllowed:
				summary.Allowed = append(summary.Allowed, f.Rule)
			default:
				if rest != nil {
					f.Detail += "\nThese are not allowed: " + strings.Join(rest, ", ") + "."
				}
				findings = append(findings, report.Finding{Subjects: f.Subjects, Diagnostic: spec.Diagnostic{
					Severity: severities[f.Severity], Rule: f.Rule, Summary: f.Summary, Detail: f.Detail, Location: cmp.Or(locate(f.At), check.Location),
				}})
			}
		}
	}
	summary.Allowed = slices.Compact(summary.Allowed)
	return summary, findings
}

// waive applies each of allowed, which is a rule or RULE:PATTERN. If patterns match only some of what a finding is about, it lists the rest.
func waive(f job.Finding, allowed []string) (isAllowed bool, rest []string) {
	names := f.Tensors
	if names == nil {
		names = f.Modules
	}
	rest = names
	for _, each := range allowed {
		switch rule, pattern, hasPattern := strings.Cut(each, ":"); {
		case rule != f.Rule:
		case !hasPattern:
			return true, nil
		default:
			// A module's name stands for all that is within it, and "gate.*" for a tensor named gate too.
			expression := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSuffix(pattern, ".*")), `\*`, ".*")
			rest = slices.DeleteFunc(slices.Clone(rest), regexp.MustCompile(`(?s)^`+strings.ToValidUTF8(expression, "")+`(\..*)?$`).MatchString)
		}
	}
	if len(rest) == len(names) {
		return false, nil
	}
	return len(rest) == 0, rest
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
