// Package rule says what a rule is, and applies rules. It knows none of them.
package rule

import (
	"cmp"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// Area is a part of training, and the name of the package that holds its rules.
type Area string

// These are in the order of a step, from its rows to its checkpoint.
const (
	Data        Area = "data"
	Model       Area = "model"
	Loss        Area = "loss"
	Objective   Area = "objective"
	Gradient    Area = "gradient"
	Optimizer   Area = "optimizer"
	Distributed Area = "distributed"
	Evaluation  Area = "evaluation"
	Checkpoint  Area = "checkpoint"
	Comparison  Area = "comparison"
)

var areas = []Area{Data, Model, Loss, Objective, Gradient, Optimizer, Distributed, Evaluation, Checkpoint, Comparison}

var origins = map[Area]record.Origin{
	Data: record.CollatorOrigin, Model: record.CallOrigin, Loss: record.LossOrigin, Objective: record.LossOrigin, Gradient: record.CallOrigin,
	Optimizer: record.OptimizerOrigin, Distributed: record.CallOrigin, Evaluation: record.EvaluationOrigin, Checkpoint: record.SaveOrigin,
}

// Watched says in which windows of a real run a rule is applied.
type Watched int

const (
	// AtStart is for a rule that takes the first steps for granted.
	AtStart Watched = iota
	// UntilJudged is for one that would be wrong now and then by chance, if it were asked a thousand times.
	UntilJudged
	// Throughout is for one that holds exactly, at any step.
	Throughout
)

// Rule is a check under the name that users know it by. The comment at the top of its file is its page in the manual.
type Rule struct {
	Name string
	Area Area
	// Topic says in a few plain words what is right if the rule holds. It is read after the area's name.
	Topic string
	// Origin is where its findings point if a library runs the training loop. It is empty for that of its area.
	Origin  record.Origin
	Watched Watched
	// AppliesTo lists what a script must have for the rule to be about it.
	AppliesTo []facts.Need
	// Requires lists the evidence without which the rule is not checked.
	Requires []facts.Need
	Check    func(*facts.Run) Verdict
	// JudgesAnyRun has it checked even if no step changes the weights with finite numbers.
	JudgesAnyRun bool
}

var registered []Rule

// Register is called by each rule's file.
func Register(r Rule) {
	registered = append(registered, r)
	slices.SortFunc(registered, func(a, b Rule) int {
		return cmp.Or(slices.Index(areas, a.Area)-slices.Index(areas, b.Area), cmp.Compare(a.Name, b.Name))
	})
}

// All lists the rules by area, and then by name.
func All() []Rule { return registered }

// Named is the rule of that name, which must exist.
func Named(name string) Rule {
	return registered[slices.IndexFunc(registered, func(r Rule) bool { return r.Name == name })]
}

// Apply gives one rule's verdict, whatever the others find.
func (r Rule) Apply(run *facts.Run) (v Verdict) {
	defer func() {
		if cause := recover(); cause != nil {
			v = Unchecked("the rule failed, which is trainspec's own bug: %v", cause)
		}
	}()
	if reason := facts.AllOf(r.AppliesTo...)(run); reason != "" {
		return DoesNotApply("%s", reason)
	}
	if reason := facts.FiniteStep(run); reason != "" && !r.JudgesAnyRun {
		return Unchecked("%s", reason)
	}
	if reason := facts.AllOf(r.Requires...)(run); reason != "" {
		return Unchecked("%s", reason)
	}
	return r.Check(run)
}

// Judge applies rules, and gives each cause one finding.
func Judge(rules []Rule, run *facts.Run) *job.Audit {
	verdicts := map[string]Verdict{}
	for _, r := range rules {
		verdicts[r.Name] = r.Apply(run)
	}
	audit := &job.Audit{}
	for _, r := range rules {
		v := giveWay(verdicts[r.Name], verdicts)
		verdicts[r.Name] = v
		for _, f := range v.Findings {
			f.Rule = r.Name
			if at := run.OriginOf(f.At, cmp.Or(f.origin, r.Origin, origins[r.Area])); at != nil {
				f.At, f.Under = at, f.At
			}
			audit.Findings = append(audit.Findings, f.Finding)
		}
		if v.Holds() {
			audit.Held = append(audit.Held, r.Name)
		} else if v.Findings == nil {
			audit.Unchecked = append(audit.Unchecked, job.Unchecked{Rule: r.Name, Reason: v.Reason, DoesNotApply: v.doesNotApply})
		}
	}
	return audit
}

// giveWay withdraws a warning whose cause another rule has found. An error stays as a note, since that rule may be allowed.
func giveWay(v Verdict, others map[string]Verdict) (rest Verdict) {
	rest.Reason, rest.doesNotApply = v.Reason, v.doesNotApply
	for _, f := range v.Findings {
		cause := slices.IndexFunc(f.explainedBy, func(name string) bool { return others[name].gravity() >= gravities[f.Severity] })
		if cause >= 0 && f.Severity != job.Error {
			rest.Reason = f.explainedBy[cause] + " reports the likely cause"
			continue
		} else if cause >= 0 {
			f.Severity = job.Note
		}
		rest.Findings = append(rest.Findings, f)
	}
	return rest
}
