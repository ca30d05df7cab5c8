package follow

import (
	"cmp"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// These bound what is kept of a long run.
const mostOfOneKind, mostPhases, mostLosses = 16, 120, 1024

// summary joins the audits of a run's windows.
type summary struct {
	first    *job.Audit
	findings []job.Finding
	outcomes map[string]outcome
	timeline []job.ScriptPhase
	// phases counts them by kind, and steps the steps in them.
	phases            map[string]int
	steps, latestStep int
	precision         string
	losses            []loss
}

// outcome has the reason of a rule that no window has judged.
type outcome struct {
	isJudged bool
	job.Unchecked
}

type loss struct {
	step  int
	value float64
}

func (s *summary) add(window *job.Audit) {
	if s.first == nil && window.Seen != nil {
		s.first = window
	}
	for _, name := range window.Held {
		s.outcomes[name] = outcome{isJudged: true}
	}
	for _, u := range window.Unchecked {
		u.Reason = strings.TrimSuffix(u.Reason, "; "+facts.ReachIt)
		if earlier, ok := s.outcomes[u.Rule]; !ok || !earlier.isJudged && (earlier.DoesNotApply || !u.DoesNotApply) {
			s.outcomes[u.Rule] = outcome{Unchecked: u}
		}
	}
	for _, f := range window.Findings {
		if s.outcomes[f.Rule] = (outcome{isJudged: true}); s.isNew(f) {
			s.findings = append(s.findings, f)
		}
	}
	for _, phase := range window.Timeline {
		s.addPhase(phase)
	}
}

// isNew is also true for a known finding about other tensors, since a waiver may cover only the first ones.
// As within a window, what is less grave than a rule's error mostly follows from that.
func (s *summary) isNew(f job.Finding) bool {
	if f.Severity != job.Error && slices.ContainsFunc(s.findings, func(other job.Finding) bool { return other.Rule == f.Rule && other.Severity == job.Error }) {
		return false
	}
	alike := lists.Filter(s.findings, func(other job.Finding) bool {
		return other.Rule == f.Rule && other.Severity == f.Severity && other.Summary == f.Summary && facts.SamePlace(cmp.Or(other.Under, other.At), cmp.Or(f.Under, f.At))
	})
	known := lists.FlatMap(alike, func(other job.Finding) []string { return slices.Concat(other.Tensors, other.Modules) })
	isUnknown := func(name string) bool { return !slices.Contains(known, name) }
	return alike == nil || len(alike) < mostOfOneKind && slices.ContainsFunc(slices.Concat(f.Tensors, f.Modules), isUnknown)
}

func (s *summary) addPhase(phase job.ScriptPhase) {
	// A window is judged again if a rank comes late.
	isSame := func(other job.ScriptPhase) bool {
		return other.Kind == phase.Kind && other.AfterStep == phase.AfterStep
	}
	if slices.ContainsFunc(s.timeline, isSame) || phase.Kind == string(facts.Train) && phase.Steps == 0 {
		return
	}
	s.phases[phase.Kind]++
	s.steps, s.timeline = s.steps+phase.Steps, append(s.timeline, phase)
	slices.SortStableFunc(s.timeline, func(a, b job.ScriptPhase) int {
		return cmp.Or(cmp.Compare(a.AfterStep, b.AfterStep), cmp.Compare(min(a.Steps, 1), min(b.Steps, 1)))
	})
	if len(s.timeline) > mostPhases {
		middle := mostPhases / 4
		i := middle + max(0, slices.IndexFunc(s.timeline[middle:], func(p job.ScriptPhase) bool { return !s.hasFinding(p) }))
		s.timeline = slices.Delete(s.timeline, i, i+1)
	}
}

func (s *summary) hasFinding(p job.ScriptPhase) bool {
	return slices.ContainsFunc(s.findings, func(f job.Finding) bool {
		return f.Steps != nil && p.AfterStep <= f.Steps[0] && f.Steps[0] <= p.AfterStep+p.Steps
	})
}

func (s *summary) addSteps(r *facts.Run) {
	steps, losses := facts.PrimarySteps(r.Steps), audit.Losses(r)
	for i, step := range steps {
		if step.Number > s.latestStep && losses != nil {
			s.losses = append(s.losses, loss{step.Number, losses[i]})
		}
		s.latestStep = max(s.latestStep, step.Number)
	}
	if s.precision = r.Precision(); len(s.losses) > mostLosses {
		s.losses = lists.Map(slices.Collect(slices.Chunk(s.losses, 2)), func(pair []loss) loss { return pair[0] })
	}
}

func (s *summary) result() *job.Result {
	joined := &job.Audit{Findings: slices.Clone(s.findings), Timeline: slices.Clone(s.timeline), Batch: s.first.Batch, Blind: s.first.Blind}
	for _, r := range rule.All() {
		switch o := s.outcomes[r.Name]; {
		case !o.isJudged:
			joined.Unchecked = append(joined.Unchecked, job.Unchecked{Rule: r.Name, Reason: cmp.Or(o.Reason, "the first steps were not seen"), DoesNotApply: o.DoesNotApply})
		case !slices.ContainsFunc(s.findings, func(f job.Finding) bool { return f.Rule == r.Name }):
			joined.Held = append(joined.Held, r.Name)
		}
	}
	return &job.Result{
		Audit: joined, Precision: s.precision, Loss: lists.Map(s.losses, func(l loss) float64 { return l.value }), LossSteps: lists.Map(s.losses, func(l loss) int { return l.step }),
		Unmeasured: []string{"grad_norm", "learning_rate", "supervised_tokens", "eval_loss", "eval_steps", "train_loss", "tokens_per_second", "peak_memory_bytes", "state_bytes_per_rank", "trainable_parameters", "data"},
	}
}
