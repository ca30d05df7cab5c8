package record

import (
	"cmp"
	"maps"
	"slices"

	"github.com/trainspec/trainspec/runtime/job"
)

// Update is one step of one optimiser.
type Update struct {
	Event `json:"-"`
	At    *job.SourceLine `json:"at"`
	// Step counts, from 1, the steps of the optimisers that have held these weights.
	Step int `json:"step"`
	// Series is the same for the steps of one optimiser, and of any that the script makes to take its place.
	Series string `json:"series"`
	// ByHand is set if the script changed its weights without an optimiser, or if it never changed them.
	ByHand bool `json:"by_hand"`
	// Optimizer is its class.
	Optimizer string `json:"optimizer"`
	Weights   []int  `json:"weights"`
	// GradientScale is what a fused optimiser divides the gradients by.
	GradientScale *Number `json:"gradient_scale"`
	// Skipped is set if fp16's loss scaling found a gradient that was not finite.
	Skipped      bool `json:"skipped"`
	ClosureCalls int  `json:"closure_calls"`
	// InsidePass is set if the step was taken from within a backward pass.
	InsidePass bool `json:"inside_pass"`

	Change   `json:"change" by:"updates"`
	Schedule `json:"schedule" by:"schedule"`
}

func (u *Update) addTo(p *Process) error {
	p.Updates, u.Event = append(p.Updates, u), p.nextEvent()
	isWhole := len(u.Tensors) == len(u.Weights) || p.Gaps[OfUpdates] != ""
	err := cmp.Or(require(len(u.Weights) > 0 && isWhole && u.Step > 0, "an update lacks its weights, or its step"), p.lists(u.Weights...), p.lists(slices.Collect(maps.Keys(u.Others))...))
	if err == nil && u.ByHand {
		for _, weight := range u.Weights {
			p.Weights[weight].Optimized = true
		}
	}
	for _, t := range u.Tensors {
		samples := slices.Concat([]Floats{t.Before.Values, t.After.Values}, slices.Collect(maps.Values(t.Before.Moments)), slices.Collect(maps.Values(t.After.Moments)))
		if t.Gradient != nil {
			samples = append(samples, t.Gradient)
		}
		if t.Direction != nil {
			samples = append(samples, t.Direction.Values)
		}
		err = cmp.Or(err, p.fits(t.Weight, samples...), require(within(t.Group, u.Groups) && within(t.Group, u.GroupsAfter), "a weight is in no parameter group"),
			require((t.Gradient == nil) == (t.GradientNorm == nil), "a gradient lacks its norm"))
	}
	return err
}

// Change is what an update found, and what it left.
type Change struct {
	// Family is the stock class that the optimiser derives from or is named after. It is empty if there is none.
	Family string `json:"family"`
	// Customised is set unless its step is PyTorch's own, without hooks.
	Customised bool            `json:"customised"`
	DefinedAt  *job.SourceLine `json:"defined_at"`
	// Groups holds the numeric settings of each parameter group, and GroupsAfter those that the step left.
	GroupsAfter []map[string]Number `json:"groups_after"`
	Groups      []map[string]Number `json:"groups"`
	Tensors     []*UpdatedTensor    `json:"tensors"`
	// Others has the digests of the weights outside this optimiser, if it was the first to step.
	Others map[int]int64 `json:"others"`
}

// Schedule is what is meant to set an optimiser's rate.
type Schedule struct {
	Scheduler *Scheduler `json:"scheduler"`
	Trainer   *Trainer   `json:"trainer"`
}

// UpdatedTensor is one weight's part in an update. Gradient is nil if it had none.
type UpdatedTensor struct {
	Weight       int     `json:"weight"`
	Group        int     `json:"group"`
	Gradient     Floats  `json:"gradient" null:""`
	GradientNorm *Number `json:"gradient_norm"`
	// IsSummand is set if the optimiser is yet to sum the gradient over some ranks. It is scaled so that their mean is right.
	IsSummand bool       `json:"is_summand"`
	Before    State      `json:"before"`
	After     State      `json:"after"`
	Direction *Direction `json:"direction"`
	// NormLeft is that of the gradient after the step, which may have changed it.
	NormLeft *Number `json:"norm_left"`
	// Digest and Norm are of the whole weight, afterwards.
	Digest int64  `json:"digest"`
	Norm   Number `json:"norm"`
}

// Direction samples the right step for a learning rate of 1, without decay, where its formula needs the whole tensor.
type Direction struct {
	Values Floats `json:"values"`
	// Noise is how far rounding moves a typical element.
	Noise Number `json:"noise"`
}

// State samples a weight and its moments, by PyTorch's names for them.
type State struct {
	Values  Floats            `json:"values"`
	Count   *Number           `json:"count"`
	Moments map[string]Floats `json:"moments"`
	Scalars map[string]Number `json:"scalars"`
}

// Scheduler is the learning-rate scheduler of an optimiser's weights.
type Scheduler struct {
	Name string `json:"name"`
	// Position counts its steps, and Rate is what it last gave the first group.
	Position     Number `json:"position"`
	Rate         Number `json:"rate"`
	ByAccelerate bool   `json:"by_accelerate"`
	// Length is the position at which it ends, if that is known. One that DecaysInStages makes its last or only decay there.
	Length         *Number `json:"length"`
	DecaysInStages bool    `json:"decays_in_stages"`
}

// Trainer is the schedule that the arguments of transformers' Trainer declare.
type Trainer struct {
	Kind        string `json:"kind"`
	WarmupSteps int    `json:"warmup_steps"`
	TotalSteps  int    `json:"total_steps"`
	Done        int    `json:"done"`
	// MadeScheduler is false if the script gave it one.
	MadeScheduler bool `json:"made_scheduler"`
	HasOptions    bool `json:"has_options"`
	// Customised is set for a subclass that makes the scheduler in its own way.
	Customised bool `json:"customised"`
}
