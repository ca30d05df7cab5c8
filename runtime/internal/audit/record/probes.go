package record

import (
	"cmp"
	"maps"
	"slices"

	"github.com/trainspec/trainspec/runtime/job"
)

// Leak is what changing some tokens of a row did at positions that should not see them.
type Leak struct {
	// Probe is OfFuture, OfNeighbours, OfOwnToken or AboutPadding.
	Probe Collector `json:"probe"`
	IDs   []int     `json:"ids"`
	// The tokens from Start to End were changed.
	Start int `json:"start"`
	End   int `json:"end"`
	// MarkedBy is the argument that shows where a sample starts. It is empty if only an end token does.
	MarkedBy string `json:"marked_by"`
	// Distance is the largest relative change of the model's output at a watched position.
	Distance Number `json:"distance"`
	// Moved lists the first modules whose outputs changed there.
	Moved []Movement `json:"moved"`
	// ByGradient is set if the distances are the shares of a gradient that reached those tokens.
	ByGradient bool `json:"by_gradient"`
	// Direct is the distance while each summary of the whole row, such as a latent code, is held still. It is nil without one.
	Direct *Number `json:"direct"`
	// OutputsUsed counts those of the model's outputs that the loss reads.
	OutputsUsed int `json:"outputs_used"`
}

// AboutPadding is the leak that OfNeighbours also looks for in the stages of a pipeline.
const AboutPadding Collector = "padding"

func (l *Leak) addTo(p *Process) error {
	p.Leaks[l.Probe] = l
	return require(0 <= l.Start && l.Start <= l.End && l.End <= len(l.IDs) && len(l.IDs) > 0, "a probe's positions lie outside its row")
}

// Movement is the change of one module's output.
type Movement struct {
	Module   string          `json:"module"`
	Kind     string          `json:"kind"`
	At       *job.SourceLine `json:"at"`
	Distance Number          `json:"distance"`
}

// GradientChecks is what finite differences made of the model and of its custom autograd functions.
type GradientChecks struct {
	Checks []GradientCheck `json:"checks"`
}

func (g *GradientChecks) addTo(p *Process) (err error) {
	p.GradientChecks = g
	for _, c := range g.Checks {
		err = cmp.Or(err, require(len(c.Trials) > 0 || c.StandsIn || c.Unchecked != "", "a check of gradients has neither trials nor a reason"))
	}
	return err
}

// GradientCheck is about one model or function.
type GradientCheck struct {
	Name      string          `json:"name"`
	At        *job.SourceLine `json:"at"`
	IsModel   bool            `json:"is_model"`
	Unchecked string          `json:"unchecked"`
	// StandsIn is set for a function that passes its input on or rounds it, so that its backward is meant to differ.
	StandsIn bool    `json:"stands_in"`
	Trials   []Trial `json:"trials"`
}

// Trial holds the slope that a backward pass claims along one direction, and finite differences of several sizes.
type Trial struct {
	Subject   string   `json:"subject"`
	Claimed   Number   `json:"claimed"`
	Estimates []Number `json:"estimates"`
	// Asymmetry is how far the slopes on the two sides differ at the smallest size, if that was measured.
	Asymmetry *Number `json:"asymmetry"`
}

// Influence says of each starved weight whether the loss depends on it.
type Influence struct {
	Starved []Starved `json:"starved"`
}

func (i *Influence) addTo(p *Process) (err error) {
	p.Influence = i
	for _, starved := range i.Starved {
		err = cmp.Or(err, p.lists(starved.Weight))
	}
	return err
}

// Starved is a trainable weight that no pass reached.
type Starved struct {
	Weight int `json:"weight"`
	// Called says whether its module ran, and Matters, if it is known, whether changing it changes what the loss reads.
	Called  bool  `json:"called"`
	Matters *bool `json:"matters"`
}

// CompiledGradients compares calls with torch.compile and without it.
type CompiledGradients struct {
	Calls []CompiledCall `json:"calls"`
}

func (c *CompiledGradients) addTo(p *Process) (err error) {
	p.Compiled = c.Calls
	for _, call := range c.Calls {
		err = cmp.Or(err, p.lists(slices.Collect(maps.Keys(call.ByWeight))...))
	}
	return err
}

// CompiledCall has the relative distance of each weight's gradient, and the largest.
type CompiledCall struct {
	At       *job.SourceLine `json:"at"`
	Distance Number          `json:"distance"`
	// Noise is the largest distance of the uncompiled gradients from those in fp32, if that was measured.
	Noise *Number `json:"noise"`
	// Draws is set if the call draws random numbers. The compiler may draw others, and leave the same random state.
	Draws    bool           `json:"draws"`
	ByWeight map[int]Number `json:"by_weight"`
}

// RateTrials are steps that optimisers took on a copy of one weight.
type RateTrials struct {
	Trials []RateTrial `json:"trials"`
}

func (r *RateTrials) addTo(p *Process) (err error) {
	p.RateTrials = r.Trials
	for _, trial := range r.Trials {
		err = cmp.Or(err, p.lists(trial.Weight))
	}
	return err
}

// RateTrial has the size of a step, of the same step again, and of one at 64 times the learning rate.
type RateTrial struct {
	Weight int    `json:"weight"`
	Size   Number `json:"size"`
	Again  Number `json:"again"`
	Raised Number `json:"raised"`
}

// Mixings has one for each model that takes several rows.
type Mixings struct {
	Calls []Mixing `json:"calls"`
}

// Mixing is what changing one row of a model's input did to the other rows of its output.
type Mixing struct {
	Module string          `json:"module"`
	At     *job.SourceLine `json:"at"`
	// Axis is that of the rows. IsAxisKnown is set if a loader's batch size, or the targets, show it.
	Axis        int  `json:"axis"`
	IsAxisKnown bool `json:"is_axis_known"`
	// MayHoldSequences is false where the input may be one sequence without a batch.
	MayHoldSequences bool `json:"may_hold_sequences"`
	// Culprit first carries the change into other rows. It is nil if they stay.
	Culprit   *Operation `json:"culprit"`
	Unchecked string     `json:"unchecked"`
}

// Arguments has one for each model that is called.
type Arguments struct {
	Calls []CallArguments `json:"calls"`
}

// CallArguments lists the tensors that a model is given, and that its outputs do not depend on.
type CallArguments struct {
	Module    string           `json:"module"`
	At        *job.SourceLine  `json:"at"`
	Unused    []UnusedArgument `json:"unused"`
	Unchecked string           `json:"unchecked"`
}

// UnusedArgument is not constant.
type UnusedArgument struct {
	Name   string `json:"name"`
	IsReal bool   `json:"is_real"`
	// IsDeclared is false for one that falls into **kwargs.
	IsDeclared bool `json:"is_declared"`
}
