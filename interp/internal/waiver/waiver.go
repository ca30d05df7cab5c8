// Package waiver decides which of an audit's findings the user has allowed.
package waiver

import (
	"regexp"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/job"
)

// Waiver allows a rule's findings, or those about some tensors or modules.
type Waiver struct {
	// Text is RULE or RULE:PATTERN.
	Text   string `json:"allow"`
	Reason string `json:"reason,omitempty"`
	// File is empty for one that a flag gives.
	File string `json:"file,omitempty"`
	// Matched is set once it has applied to a finding, or to a part of one.
	Matched bool `json:"matched"`
}

// Rule is the one that it waives.
func (w Waiver) Rule() string {
	rule, _, _ := strings.Cut(w.Text, ":")
	return rule
}

// Names are what a pattern is matched against: a finding's tensors, or else its modules.
func Names(f job.Finding) []string {
	// A comparison ends at the first difference, so waiving a part of that would pass what lies behind it.
	if f.Rule == "differs_from_record" {
		return nil
	} else if f.Tensors == nil {
		return f.Modules
	}
	return f.Tensors
}

// Apply marks the waivers that match. Unless they allow all of the finding, it gives the names that are left.
func Apply(waivers []Waiver, f job.Finding) (isAllowed bool, rest []string) {
	rest = Names(f)
	for i, w := range waivers {
		switch rule, pattern, hasPattern := strings.Cut(w.Text, ":"); {
		case rule != f.Rule:
		case !hasPattern:
			isAllowed, waivers[i].Matched = true, true
		case slices.ContainsFunc(Names(f), matcher(pattern)):
			rest, waivers[i].Matched = slices.DeleteFunc(slices.Clone(rest), matcher(pattern)), true
			isAllowed = isAllowed || len(rest) == 0
		}
	}
	return isAllowed, rest
}

// matcher lets a module's name stand for all that is within it, and "gate.*" for a tensor named gate too.
func matcher(pattern string) func(string) bool {
	expression := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSuffix(pattern, ".*")), `\*`, ".*")
	return regexp.MustCompile(`(?s)^` + strings.ToValidUTF8(expression, "") + `(\..*)?$`).MatchString
}

const mostSuggested = 3

var (
	// --allow splits at commas, and a shell, HCL and TOML each have their own quoting.
	awkward  = regexp.MustCompile(`[^\w. -]+`)
	number   = regexp.MustCompile(`\b\d+\b`)
	lastPart = regexp.MustCompile(`\.[^.]*$`)
)

// Fitting gives a few waivers that allow these names, and as little else as so few can.
func Fitting(rule string, names []string) []string {
	patterns := lists.SortedSet(lists.Map(names, func(name string) string { return awkward.ReplaceAllString(name, "*") }))
	for len(patterns) > mostSuggested {
		wider := widen(patterns, number, "*")
		if slices.Equal(wider, patterns) {
			wider = widen(patterns, lastPart, "")
		}
		if slices.Equal(wider, patterns) {
			return []string{rule}
		}
		patterns = wider
	}
	if len(patterns) == 0 || slices.Contains(patterns, "*") || slices.Contains(patterns, "") {
		return []string{rule}
	}
	return lists.Map(patterns, func(pattern string) string { return rule + ":" + pattern })
}

func widen(patterns []string, part *regexp.Regexp, by string) []string {
	return lists.SortedSet(lists.Map(patterns, func(pattern string) string { return part.ReplaceAllString(pattern, by) }))
}
