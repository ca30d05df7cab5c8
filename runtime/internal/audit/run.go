package audit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// ErrNoStep is the error for a recording in which no optimiser stepped.
var ErrNoStep = errors.New("no optimiser stepped")

// Run holds the facts that rules share.
type Run struct {
	// Dataset is set before the rules are applied.
	Dataset Dataset

	job *job.Job
	// launches holds the ranks of each training that the command started, one after another.
	launches [][]*record.Process
	// lead is the first launch's first rank.
	lead *record.Process
	// steps holds every optimiser's steps, and sound those that were taken before any number ceased to be finite.
	steps, sound []*step
	text         text
}

// step is one step of one optimiser, on all ranks.
type step struct {
	number int
	ranks  []*rankStep
	// previous is the same weights' step before, if there was one.
	previous *step
	// primary is set for the steps of the optimiser that stepped first, which results follow.
	primary  bool
	gradient gradientFacts
}

// rankStep is a step on one rank, with the passes that reached its weights since their last.
type rankStep struct {
	*record.Update
	process *record.Process
	passes  []*record.Pass
	// since is the order of the weights' last update.
	since int
}

func (s *step) lead() *rankStep { return s.ranks[0] }

// New gathers the facts of a recording.
func New(processes []*record.Process, j *job.Job) (*Run, error) {
	r := &Run{job: j}
	if err := r.findLaunches(processes); err != nil {
		return nil, err
	}
	latest := map[string]*step{}
	for _, ranks := range r.launches {
		r.addSteps(ranks, latest)
	}
	if len(r.steps) == 0 {
		return nil, ErrNoStep
	}
	r.lead = r.launches[0][0]
	for _, s := range r.steps {
		s.gradient = followGradient(s)
	}
	inferClipping(r.steps)
	for _, s := range r.steps {
		if !s.lead().Skipped && firstNonfinite(s) != nil {
			break
		}
		if !s.lead().Skipped {
			r.sound = append(r.sound, s)
		}
	}
	r.text = readText(r)
	return r, nil
}

// findLaunches puts together the processes that trained together: the n-th of each rank.
func (r *Run) findLaunches(processes []*record.Process) error {
	for _, p := range processes {
		if len(p.Updates) == 0 {
			continue
		}
		i := slices.IndexFunc(r.launches, func(ranks []*record.Process) bool { return len(ranks) == p.WorldSize && ranks[p.Rank] == nil })
		if i < 0 {
			i, r.launches = len(r.launches), append(r.launches, make([]*record.Process, p.WorldSize))
		}
		r.launches[i][p.Rank] = p
	}
	for _, ranks := range r.launches {
		if rank := slices.Index(ranks, nil); rank >= 0 {
			return fmt.Errorf("rank %d of %d took no step that was seen; all ranks must run on this machine", rank, len(ranks))
		}
	}
	return nil
}

// addSteps takes the steps that all ranks completed. latest holds the last step of each optimiser's weights.
func (r *Run) addSteps(ranks []*record.Process, latest map[string]*step) {
	byRank := make([][]*rankStep, len(ranks))
	for i, p := range ranks {
		byRank[i] = rankSteps(p)
	}
	shortest := slices.MinFunc(byRank, func(a, b []*rankStep) int { return cmp.Compare(len(a), len(b)) })
	for i := range shortest {
		s := &step{number: 1}
		for _, steps := range byRank {
			s.ranks = append(s.ranks, steps[i])
		}
		first := ranks[0].Weights[s.lead().Tensors[0].Weight]
		key := fmt.Sprint(first.Owner, first.Name, first.Shape)
		if first.Name == "" && ranks[0].Engine != "" { // its flat buffers may have one size
			key += fmt.Sprint(s.lead().Tensors[0].Weight)
		}
		if s.previous = latest[key]; s.previous != nil {
			s.number, s.primary = s.previous.number+1, s.previous.primary
		} else {
			s.primary = i == 0
		}
		// A script may build another model, or train other weights, from some step on.
		if last := r.lastPrimary(); s.previous == nil && last != nil && (i == 0 || isLast(last, byRank[0][i:])) {
			s.number, s.primary = last.number+1, true
		}
		latest[key], r.steps = s, append(r.steps, s)
	}
}

func (r *Run) lastPrimary() *step {
	for _, s := range slices.Backward(r.steps) {
		if s.primary {
			return s
		}
	}
	return nil
}

// isLast reports whether an optimiser stepped more than once, and then never again.
func isLast(s *step, later []*rankStep) bool {
	first := s.lead().Tensors[0].Weight
	return s.previous != nil && len(later) > 1 && !slices.ContainsFunc(later, func(other *rankStep) bool { return other.Tensors[0].Weight == first })
}

func rankSteps(p *record.Process) (steps []*rankStep) {
	updatedAt := map[int]int{}
	for _, u := range p.Updates {
		s, members := &rankStep{Update: u, process: p}, map[int]bool{}
		for _, t := range u.Tensors {
			s.since, members[t.Weight] = max(s.since, updatedAt[t.Weight]), true
			updatedAt[t.Weight] = u.Order
		}
		window := between(p.Passes, func(pass *record.Pass) int { return pass.Order }, s.since, u.Order)
		for _, pass := range window {
			if slices.ContainsFunc(pass.Gradients, func(c record.Contribution) bool { return members[c.Weight] }) {
				s.passes = append(s.passes, pass)
			}
		}
		// The optimiser may hold copies, or the wrong tensors. The passes still show the loss and the rows.
		if s.passes == nil {
			s.passes = window
		}
		steps = append(steps, s)
	}
	return steps
}

// between gives the events that lie strictly between two orders.
func between[T any](events []T, order func(T) int, after, before int) []T {
	compare := func(event T, target int) int { return cmp.Compare(order(event), target) }
	start, _ := slices.BinarySearchFunc(events, after+1, compare)
	end, _ := slices.BinarySearchFunc(events, before, compare)
	return events[start:max(start, end)]
}

// declares reports whether the run's spec states a setting.
func (r *Run) declares(setting string) bool {
	return r.job.Observation != nil && slices.Contains(r.job.Observation.Declared, setting)
}

// opaque says why gradients cannot be followed from the passes to the optimiser, or is "".
func (r *Run) opaque() string {
	for _, s := range r.steps {
		if engine := s.lead().process.Engine; engine != "" {
			return fmt.Sprintf("under %s, gradients and weights cannot be followed", engine)
		}
	}
	return ""
}

// isHalf reports whether the model computes in half precision.
func (r *Run) isHalf() bool { return r.precision() != "fp32" }

func (r *Run) precision() string {
	var dtypes []string
	for _, pass := range r.lead.Passes {
		dtypes = append(dtypes, pass.DTypes...)
		if pass.LossScale != nil && len(pass.DTypes) == 0 {
			dtypes = append(dtypes, "float16")
		}
	}
	for _, w := range r.lead.Weights {
		dtypes = append(dtypes, w.DType)
	}
	for _, dtype := range dtypes {
		if isHalf(dtype) {
			return shortDType(dtype)
		}
	}
	// A replay sees an autocast that torch.compile hides.
	if replay := r.lead.Replay; replay != nil && (replay.Precision == "bf16" || replay.Precision == "fp16") {
		return replay.Precision
	}
	return "fp32"
}

// Device is the kind of device that the weights are on, in PyTorch's words.
func (r *Run) Device() string { return r.lead.Device }

// PID is that of the first rank's process.
func (r *Run) PID() int { return r.lead.PID }
