package rule

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// Verdict has findings of one severity, or else the reason why there was no evidence, or neither if the rule held.
type Verdict struct {
	Findings     []Finding
	Reason       string
	doesNotApply bool
}

// Finding can give way to another rule's.
type Finding struct {
	job.Finding
	explainedBy []string
	origin      record.Origin
}

// Held is the verdict of a rule that has examined its evidence, and found nothing.
var Held = Verdict{}

// Unchecked says why a rule has no evidence.
func Unchecked(reason string, args ...any) Verdict {
	return Verdict{Reason: fmt.Sprintf(reason, args...)}
}

// DoesNotApply says that the script has nothing that a rule is about. It is for a whole run, and not for Join.
func DoesNotApply(reason string, args ...any) Verdict {
	return Verdict{Reason: fmt.Sprintf(reason, args...), doesNotApply: true}
}

// Found is a verdict of one finding. Its methods add what that is about.
func Found(severity job.Severity, at *job.SourceLine, summary, detail string, args ...any) Verdict {
	return Verdict{Findings: []Finding{{Finding: job.Finding{Severity: severity, At: at, Summary: summary, Detail: fmt.Sprintf(detail, args...)}}}}
}

// ErrorIf is for what is a bug in some scripts, and may be a choice in others.
func ErrorIf(certain bool) job.Severity {
	if certain {
		return job.Error
	}
	return job.Warning
}

func (v Verdict) each(change func(*Finding)) Verdict {
	v.Findings = slices.Clone(v.Findings)
	for i := range v.Findings {
		change(&v.Findings[i])
	}
	return v
}

// During adds a step, and the ranks at which it shows if there are several.
func (v Verdict) During(s *facts.Step, ranks ...int) Verdict {
	return v.each(func(f *Finding) {
		if f.Steps = union(f.Steps, []int{s.Number}); s.Lead().Process.WorldSize > 1 {
			f.Ranks = union(f.Ranks, lists.Map(ranks, s.RankOf))
		}
	})
}

// OfTensors adds some of a process's weights.
func (v Verdict) OfTensors(p *record.Process, weights ...int) Verdict {
	return v.each(func(f *Finding) { f.Tensors = union(f.Tensors, facts.NamesOf(p, weights)) })
}

// Of adds any subjects.
func (v Verdict) Of(subjects job.Subjects) Verdict {
	return v.each(func(f *Finding) { f.add(subjects) })
}

// Also adds a line to the detail.
func (v Verdict) Also(line string) Verdict {
	return v.each(func(f *Finding) { f.Detail += "\n" + line })
}

// From sets the origin, in the place of the rule's.
func (v Verdict) From(origin record.Origin) Verdict {
	return v.each(func(f *Finding) { f.origin = origin })
}

// ExplainedBy names rules that look for the cause of this finding. It gives way to any of theirs that is as grave.
func (v Verdict) ExplainedBy(rules ...string) Verdict {
	return v.each(func(f *Finding) { f.explainedBy = append(f.explainedBy, rules...) })
}

func (f *Finding) add(s job.Subjects) {
	f.Subjects = job.Subjects{
		Tensors: union(f.Tensors, s.Tensors), Modules: union(f.Modules, s.Modules), Ranks: union(f.Ranks, s.Ranks), Steps: union(f.Steps, s.Steps), Fault: cmp.Or(f.Fault, s.Fault),
	}
}

// union keeps the order, and leaves out empty names.
func union[T comparable](a, b []T) (all []T) {
	seen := map[any]bool{"": true}
	for _, x := range slices.Concat(a, b) {
		if !seen[x] {
			all, seen[x] = append(all, x), true
		}
	}
	return all
}

var gravities = map[job.Severity]int{job.Note: 1, job.Warning: 2, job.Error: 3}

func (v Verdict) gravity() int {
	if v.Findings == nil {
		return 0
	}
	return gravities[v.Findings[0].Severity]
}

// Holds is true if the rule was checked, and found nothing.
func (v Verdict) Holds() bool { return v.Findings == nil && v.Reason == "" }

// IsAlarm is true for errors and warnings.
func (v Verdict) IsAlarm() bool { return v.gravity() > gravities[job.Note] }

// Join joins the verdicts on a run's parts, such as its steps. It keeps the gravest findings, since lesser ones mostly
// follow from those. Findings of one summary at one line become one: the first, with the subjects of all.
func Join(verdicts ...Verdict) (joined Verdict) {
	for _, v := range verdicts {
		if joined.Reason = cmp.Or(joined.Reason, v.Reason); v.gravity() > joined.gravity() {
			joined.Findings = nil
		} else if v.gravity() < joined.gravity() {
			continue
		}
		for _, f := range v.Findings {
			if i := slices.IndexFunc(joined.Findings, func(other Finding) bool { return other.Summary == f.Summary && facts.SamePlace(other.At, f.At) }); i >= 0 {
				joined.Findings[i].add(f.Subjects)
			} else {
				joined.Findings = append(joined.Findings, f)
			}
		}
	}
	return joined
}
