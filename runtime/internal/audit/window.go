package audit

import (
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// OfWindow applies some rules to a few steps of a real run.
func OfWindow(r *facts.Run, rules []rule.Rule) *job.Audit {
	audit := rule.Judge(rules, r)
	audit.Seen, audit.Blind = slices.Concat(describeTraining(r), describeObjective(r)), facts.SeenPasses(r)
	audit.Timeline, audit.Batch = describeTimeline(r), weighBatch(r, audit.Findings)
	for i, f := range audit.Findings {
		if f.Steps == nil {
			audit.Findings[i].Steps = []int{r.Lead.StepsBefore + 1}
			if rule.Named(f.Rule).Area == rule.Evaluation && r.Evaluations(r.Lead) != nil {
				audit.Findings[i].Steps[0] += len(facts.Between(r.Lead.Updates, 0, r.Evaluations(r.Lead)[0].Order)) - 1
			}
		}
	}
	return audit
}

// OfSaves judges what a real run has saved after one of its steps.
func OfSaves(r *facts.Run) *job.Audit {
	audit := rule.Judge([]rule.Rule{rule.Named("saved_weights")}, r)
	audit.Timeline = []job.ScriptPhase{{Kind: string(facts.Save), AfterStep: r.Lead.StepsBefore}}
	return audit
}
