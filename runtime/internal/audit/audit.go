// Package audit judges the recording of a watched script. Each rule is a file, and a function of shared facts.
package audit

import (
	"fmt"

	"github.com/trainspec/trainspec/runtime/job"
)

// rule is a check under the name that users know it by.
type rule struct {
	name  string
	check func(*Run) verdict
}

// rules is in the order of a step, from its rows to its checkpoint.
var rules = []rule{
	{"wrong_target", wrongTarget},
	{"padding_supervised", paddingSupervised},
	{"eos_unsupervised", eosUnsupervised},
	{"differs_from_dataset", differsFromDataset},
	{"uneven_token_weights", unevenTokenWeights},
	{"loss_scale", lossScale},
	{"sees_future", seesFuture},
	{"packs_attend", packsAttend},
	{"repeated_batch", repeatedBatch},
	{"ranks_share_data", ranksShareData},
	{"eval_mode", evalMode},
	{"no_gradient", noGradient},
	{"not_in_optimizer", notInOptimizer},
	{"wrong_accumulation", wrongAccumulation},
	{gradientRule, wrongGradient},
	{"wrong_update", wrongUpdate},
	{"optimizer_state", optimizerState},
	{"lost_updates", lostUpdates},
	{"decayed_gains", decayedGains},
	{"wrong_schedule", wrongSchedule},
	{"ranks_diverge", ranksDiverge},
	{"nonfinite", nonfinite},
	{"saved_weights", savedWeights},
	{replayRule, differsFromReference},
}

// Rules lists the rules' names.
func Rules() []string {
	var names []string
	for _, r := range rules {
		names = append(names, r.name)
	}
	return names
}

// verdict has a finding, or the reason why there was no evidence, or neither if the rule held.
type verdict struct {
	finding   *job.Finding
	unchecked string
}

var held = verdict{}

func unchecked(reason string, args ...any) verdict {
	return verdict{unchecked: fmt.Sprintf(reason, args...)}
}

func found(severity job.Severity, at *job.SourceLine, summary, detail string, args ...any) verdict {
	return verdict{finding: &job.Finding{Severity: severity, At: at, Summary: summary, Detail: fmt.Sprintf(detail, args...)}}
}

// gravity orders verdicts by how much they need saying.
func (v verdict) gravity() int {
	switch {
	case v.finding != nil:
		return map[job.Severity]int{job.Note: 2, job.Warning: 3, job.Error: 4}[v.finding.Severity]
	case v.unchecked != "":
		return 1
	}
	return 0
}

// isAlarm holds for an error or a warning.
func (v verdict) isAlarm() bool { return v.finding != nil && v.finding.Severity != job.Note }

// gravest is the first of the worst.
func gravest(verdicts ...verdict) (worst verdict) {
	for _, v := range verdicts {
		if v.gravity() > worst.gravity() {
			worst = v
		}
	}
	return worst
}

// errorIf is for what is a bug in some scripts, and may be a choice in others.
func errorIf(certain bool) job.Severity {
	if certain {
		return job.Error
	}
	return job.Warning
}

// Audit applies every rule.
func (r *Run) Audit() *job.Audit {
	audit := &job.Audit{Seen: r.describe()}
	for _, rule := range rules {
		v := unchecked("no step has finite numbers")
		if len(r.sound) > 0 || rule.name == "nonfinite" {
			v = rule.check(r)
		}
		v.addTo(audit, rule.name)
	}
	return audit
}

func (v verdict) addTo(audit *job.Audit, rule string) {
	switch {
	case v.finding != nil:
		v.finding.Rule = rule
		audit.Findings = append(audit.Findings, *v.finding)
	case v.unchecked != "":
		audit.Unchecked = append(audit.Unchecked, job.Unchecked{Rule: rule, Reason: v.unchecked})
	default:
		audit.Held = append(audit.Held, rule)
	}
}
