// Package audit turns the facts of a watched script into what trainspec reports: the rules' verdicts, and a run's results.
package audit

import (
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	_ "github.com/trainspec/trainspec/runtime/internal/audit/rules/checkpoint"
	_ "github.com/trainspec/trainspec/runtime/internal/audit/rules/comparison"
	_ "github.com/trainspec/trainspec/runtime/internal/audit/rules/data"
	_ "github.com/trainspec/trainspec/runtime/internal/audit/rules/distributed"
	_ "github.com/trainspec/trainspec/runtime/internal/audit/rules/evaluation"
	_ "github.com/trainspec/trainspec/runtime/internal/audit/rules/gradient"
	_ "github.com/trainspec/trainspec/runtime/internal/audit/rules/loss"
	_ "github.com/trainspec/trainspec/runtime/internal/audit/rules/model"
	_ "github.com/trainspec/trainspec/runtime/internal/audit/rules/objective"
	_ "github.com/trainspec/trainspec/runtime/internal/audit/rules/optimizer"
	"github.com/trainspec/trainspec/runtime/job"
)

//go:generate go test -run TestTheManualHasEachRulesPage -update

// Audit applies every rule.
func Audit(r *facts.Run) *job.Audit {
	audit := rule.Judge(rule.All(), r)
	audit.Seen = describe(r)
	audit.Brief, audit.Seen = len(audit.Seen), append(audit.Seen, describeMethod(r)...)
	audit.Timeline, audit.Replay, audit.Batch = describeTimeline(r), r.Replay.Decisive, weighBatch(r, audit.Findings)
	if audit.Blind = facts.SeenPasses(r); audit.Blind == "" && len(r.Finite) == 0 {
		audit.Blind = "no step was taken with finite numbers. Where fp16's loss scaling skips the first steps, the script must run until it takes one"
	}
	for _, f := range audit.Findings {
		if f.Fault != "" { // only a replay can name one
			audit.Replay.Fault = f.Fault
		}
	}
	return audit
}
