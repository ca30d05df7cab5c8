package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/interp/internal/waiver"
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
	Waivers   []waiver.Waiver   `json:"waivers,omitempty"`

	// Brief is as in job.Audit.
	Brief int `json:"-"`
	// Batch holds the user's data, so only the page shows it.
	Batch *job.WeighedBatch `json:"-"`
}

// Header says what was trained.
func (a Audit) Header() []string { return a.Seen[:cmp.Or(a.Brief, len(a.Seen))] }

// Details gives the rest of what was seen, and each rule's outcome, with the rules that share a reason together.
func (a Audit) Details() []string {
	lines := slices.Clone(a.Seen[len(a.Header()):])
	if len(a.Held) > 0 {
		lines = append(lines, "checked, and nothing found: "+strings.Join(a.Held, ", "))
	}
	return slices.Concat(lines, a.reasons("not checked: ", false), a.reasons("does not apply: ", true))
}

// Waived has a line for each waiver that was needed.
func (a Audit) Waived() (lines []string) {
	for _, w := range lists.Filter(a.Waivers, func(w waiver.Waiver) bool { return w.Matched }) {
		if w.Reason != "" {
			w.Text += " (" + w.Reason + ")"
		}
		lines = append(lines, "allowed: "+w.Text)
	}
	if lines == nil && len(a.Allowed) > 0 {
		return []string{"allowed: " + strings.Join(a.Allowed, ", ")}
	}
	return lines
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

// AuditLines are all that the case's audits say, each under its run's name if there are several.
func (c *Case) AuditLines() (lines []string) {
	for _, a := range c.Audits {
		lines = slices.Concat(lines, c.Heading(a), a.Header(), a.Waived(), a.Details())
	}
	return append(lines, c.HeldBack()...)
}

// FindingsOf tells one audit's findings from another's by their rules, each of which has one outcome in an audit.
func (c *Case) FindingsOf(a Audit) []Finding {
	return lists.Filter(c.Diagnostics, func(f Finding) bool {
		return !slices.Contains(a.Held, f.Rule) && !slices.ContainsFunc(a.Unchecked, func(u job.Unchecked) bool { return u.Rule == f.Rule })
	})
}

// Heading is empty unless the case has several runs.
func (c *Case) Heading(a Audit) []string {
	if len(c.Runs) > 1 {
		return []string{"audit of run " + a.Run}
	}
	return nil
}

// HeldBack says what the case's scripts were kept from doing.
func (c *Case) HeldBack() (lines []string) {
	for _, run := range slices.Sorted(maps.Keys(c.Launches)) {
		subject := "it"
		if len(c.Launches) > 1 || len(c.Runs) > 1 {
			subject = "run " + run
		}
		lines = append(lines, heldBackLines(subject, c.Launches[run].HeldBack)...)
	}
	return lines
}
