package report

import (
	"maps"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/job"
)

// Audit says what an audit of one run saw and checked. What it found is among the case's diagnostics.
type Audit struct {
	Run  string   `json:"run"`
	Seen []string `json:"seen"`
	// Each rule is in one of these, or has a diagnostic.
	Held      []string          `json:"held"`
	Allowed   []string          `json:"allowed"`
	Unchecked []job.Unchecked   `json:"unchecked"`
	Timeline  []job.ScriptPhase `json:"timeline,omitempty"`
}

// Lines puts the audit into words, with the rules that share a reason together.
func (a Audit) Lines() []string {
	lines := slices.Clone(a.Seen)
	if len(a.Held) > 0 {
		lines = append(lines, "held: "+strings.Join(a.Held, ", "))
	}
	if len(a.Allowed) > 0 {
		lines = append(lines, "allowed: "+strings.Join(a.Allowed, ", "))
	}
	return slices.Concat(lines, a.reasons("not checked: ", false), a.reasons("does not apply: ", true))
}

func (a Audit) reasons(heading string, doesNotApply bool) []string {
	var reasons []string
	rules := map[string][]string{}
	for _, u := range a.Unchecked {
		if u.DoesNotApply != doesNotApply {
			continue
		}
		if rules[u.Reason] == nil {
			reasons = append(reasons, u.Reason)
		}
		rules[u.Reason] = append(rules[u.Reason], u.Rule)
	}
	if reasons == nil {
		return nil
	}
	return []string{heading + strings.Join(lists.Map(reasons, func(reason string) string { return strings.Join(rules[reason], ", ") + " (" + reason + ")" }), "; ")}
}

// RulesNotChecked counts those that apply to a case's scripts, and had no evidence.
func (c *Case) RulesNotChecked() (n int) {
	for _, a := range c.Audits {
		n += lists.Count(a.Unchecked, func(u job.Unchecked) bool { return !u.DoesNotApply })
	}
	return n
}

// AuditLines are those of all the case's audits, each under its run's name if there are several, and what was held back.
func (c *Case) AuditLines() (lines []string) {
	for _, a := range c.Audits {
		if len(c.Runs) > 1 {
			lines = append(lines, "audit of run "+a.Run)
		}
		lines = append(lines, a.Lines()...)
	}
	for _, run := range slices.Sorted(maps.Keys(c.Launches)) {
		subject := "it"
		if len(c.Launches) > 1 || len(c.Runs) > 1 {
			subject = "run " + run
		}
		lines = append(lines, heldBackLines(subject, c.Launches[run].HeldBack)...)
	}
	return lines
}
