// Package facts works out from a recording what rules share: steps, gradients, tokens and phases. It judges nothing.
package facts

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/trainspec/trainspec/runtime/internal/audit/reported"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/mesh"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// ErrNoStep is the error for a recording in which no optimiser stepped.
var ErrNoStep = errors.New("no optimiser stepped")

// Run is a watched script: its ranks, its steps, and the facts that are worked out when a rule first asks.
type Run struct {
	// These are added before the rules are applied.
	Resume Resume
	// Reported reads what the script has printed and logged. It may be nil.
	Reported func() []reported.Number
	Dataset  Dataset
	Replay   Replay
	// TrainedNextTokens is set for a window of a real run, if an earlier one was seen to.
	TrainedNextTokens bool
	// Against is nil unless the run is compared with a record.
	Against *Against

	Job *job.Job
	// ranks holds those of each training that the command started, one after another. In launches they are joined.
	ranks, launches [][]*record.Process
	workers         []*record.Worker
	// Lead is the first launch's first rank.
	Lead *record.Process
	// Steps holds every optimiser's steps, and Finite those that were taken before any number ceased to be finite.
	Steps, Finite []*Step
	// UpdatesNothing is set if the script makes backward passes, and never changes a weight.
	UpdatesNothing bool

	Text      func() *Text
	Histories func() []History
	Timeline  func() []Phase
	derived   sync.Map
}

// Once keeps a fact that another package works out. It knows it by its type.
func Once[T any](r *Run, find func(*Run) T) T {
	get, _ := r.derived.LoadOrStore(reflect.TypeFor[T](), sync.OnceValue(func() T { return find(r) }))
	return get.(func() T)()
}

// New gathers the facts of a recording.
func New(processes []*record.Process, j *job.Job) (*Run, error) {
	r := &Run{Job: j, workers: lists.FlatMap(processes, func(p *record.Process) []*record.Worker { return p.Workers })}
	// A process that only measures gradients may run beside those that train.
	if trains := lists.Filter(processes, func(p *record.Process) bool { return len(p.Updates) > 0 && !isIdle(p) }); trains != nil {
		processes = trains
	}
	r.findLaunches(processes)
	if len(r.ranks) > 0 && r.ranks[0][0].Rank > 0 && !r.ranks[0][0].IsWindow {
		r.ranks[0][0] = unprobed(*r.ranks[0][0])
	}
	latest := map[string]*Step{}
	for _, ranks := range r.ranks {
		groups := mesh.Join(ranks)
		r.launches = append(r.launches, lists.Map(groups, func(g *mesh.Group) *record.Process { return g.Process }))
		r.addSteps(groups, latest)
	}
	if len(r.Steps) == 0 {
		return nil, ErrNoStep
	}
	r.Lead = r.launches[0][0]
	followable := FollowedGradients(r) == ""
	for _, s := range r.Steps {
		s.Gradient = followGradient(s, followable)
	}
	inferClipping(r.Steps)
	r.UpdatesNothing = isIdle(r.Lead)
	for _, s := range r.Steps {
		if r.UpdatesNothing || !s.Lead().Skipped && FirstNonfinite(s) != nil {
			break
		}
		if !s.Lead().Skipped {
			r.Finite = append(r.Finite, s)
		}
	}
	r.Text, r.Histories, r.Timeline = sync.OnceValue(r.readText), sync.OnceValue(r.joinHistories), sync.OnceValue(r.findPhases)
	return r, r.whyIdleProvesNothing()
}

// unprobed makes a copy, since rank 0 may yet be seen.
func unprobed(p record.Process) *record.Process {
	const reason = "only rank 0 is probed"
	p.Gaps = maps.Clone(p.Gaps)
	p.LeaveUnprobed(reason)
	p.Gaps[record.OfInfluence] = reason
	return &p
}

// isIdle is true for a process whose only step is the one that the observer makes up for passes that went unused.
func isIdle(p *record.Process) bool {
	return len(p.Updates) == 1 && p.Updates[0].ByHand && !slices.ContainsFunc(p.Updates[0].Tensors, func(t *record.UpdatedTensor) bool {
		return !numeric.EqualBits(t.Before.Values, t.After.Values)
	})
}

func (r *Run) whyIdleProvesNothing() error {
	switch {
	case !r.UpdatesNothing:
		return nil
	case r.WeightsWhere(func(_ *record.Weight, h History) bool { return h.Moved }) != nil:
		return errors.New("the weights change, but the optimiser that holds them never steps, so the steps cannot be told apart")
	case r.Lead.Stopped && r.Steps[0].Lead().Cleared() == 0:
		return fmt.Errorf("the script was stopped after it had added up %d backward passes without a step", len(r.Lead.Passes))
	}
	return nil
}

// Declares reports whether the run's spec states a setting.
func (r *Run) Declares(setting string) bool {
	return r.Job.Observation != nil && slices.Contains(r.Job.Observation.Declared, setting)
}

// IsHalf reports whether the model computes in half precision.
func (r *Run) IsHalf() bool { return r.Precision() != "fp32" }

// Precision is the coarsest that the model was seen to compute in, or to be stored in.
func (r *Run) Precision() string {
	var dtypes []string
	for _, pass := range r.Lead.Passes {
		dtypes = append(dtypes, pass.DTypes...)
		if pass.LossScale != nil && len(pass.DTypes) == 0 && pass.Chunk == nil {
			dtypes = append(dtypes, "float16")
		}
	}
	for _, w := range r.Lead.Weights {
		dtypes = append(dtypes, w.DType)
	}
	for _, dtype := range dtypes {
		if numeric.IsHalf(dtype) {
			return numeric.ShortDType(dtype)
		}
	}
	// A replay sees an autocast that torch.compile hides.
	if replay := r.Lead.Replay; replay != nil && (replay.Precision == "bf16" || replay.Precision == "fp16") {
		return replay.Precision
	}
	return "fp32"
}

// Processes lists the ranks of every launch, as each recorded itself.
func (r *Run) Processes() []*record.Process { return slices.Concat(r.ranks...) }

// findLaunches puts together the processes that trained together: the n-th of each rank.
func (r *Run) findLaunches(processes []*record.Process) {
	for _, p := range processes {
		if len(p.Updates) == 0 {
			continue
		}
		i := slices.IndexFunc(r.ranks, func(ranks []*record.Process) bool { return len(ranks) == p.WorldSize && ranks[p.Rank] == nil })
		if i < 0 {
			i, r.ranks = len(r.ranks), append(r.ranks, make([]*record.Process, p.WorldSize))
		}
		r.ranks[i][p.Rank] = p
	}
	// The others run on other hosts, or took no step in view.
	for i, ranks := range r.ranks {
		r.ranks[i] = lists.Filter(ranks, func(p *record.Process) bool { return p != nil })
	}
}
