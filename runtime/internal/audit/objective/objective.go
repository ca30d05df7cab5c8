package objective

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// Kind is the name by which specs know an objective.
type Kind string

// Other is for all that is not recognised, models without tokens included.
const (
	PolicyGradient Kind = "policy_gradient"
	Preference     Kind = "preference"
	RewardModel    Kind = "reward_model"
	Distillation   Kind = "distillation"
	CrossEntropy   Kind = "cross_entropy"
	Other          Kind = "other"
)

// Objective is what the first optimiser's steps train.
type Objective struct {
	Kind    Kind
	Steps   []*Step
	Answers []*Answer
	// GroupSize is the usual number of rows for one prompt.
	GroupSize int
	// IsSampled is set if the sampler of the answers was in view.
	IsSampled bool
	// Rounding is the relative error of a weight.
	Rounding float64
	run      *facts.Run
}

// Of works it out once for a run.
func Of(r *facts.Run) *Objective { return facts.Once(r, recognise) }

func recognise(r *facts.Run) *Objective {
	o := &Objective{run: r, Rounding: 2e-3}
	if r.IsHalf() {
		o.Rounding = 0.02
	}
	hasPolicy := slices.ContainsFunc(r.Text().Batches, func(b *facts.MicroBatch) bool { return b.Policy != nil })
	for _, s := range r.Finite {
		own := lists.Filter(r.Text().SamplesOf(s.Ranks...), func(each facts.Sample) bool { return hasPolicy && each.Row.Batch.Step == s })
		if answers := lists.Map(own, newAnswer); own != nil {
			o.Steps, o.Answers = append(o.Steps, newStep(s, answers, o.Steps == nil)), append(o.Answers, answers...)
		}
	}
	o.IsSampled = 4*lists.Count(o.Answers, func(a *Answer) bool { return len(a.Drawn) > 0 && 2*len(a.Drawn) >= len(a.Trained) }) > len(o.Answers)
	for _, s := range o.Steps {
		if s.GroupSize() > 1 && (o.GroupSize == 0 || s.GroupSize() < o.GroupSize) && (o.IsSampled || slices.ContainsFunc(s.Answers, (*Answer).IsWeighed)) {
			o.GroupSize = s.GroupSize()
		}
	}
	o.GroupSize = max(1, o.GroupSize)
	o.Kind = o.kind()
	return o
}

func (o *Objective) kind() Kind {
	trained := lists.Filter(o.Answers, func(a *Answer) bool { return a.Trained != nil })
	fitting := lists.Filter(trained, (*Answer).fits)
	pushesDown := slices.ContainsFunc(fitting, func(a *Answer) bool { return a.Weight < 0 && len(a.Trained) > 1 }) && 4*len(fitting) > len(trained)
	hasTeacher := o.References() != nil
	switch {
	case pushesDown && !o.IsSampled && (o.GroupSize == 2 || o.run.Lead.Preferences != nil):
		return Preference
	case pushesDown && (o.IsSampled || o.GroupSize > 2 || o.hasManyWeights()):
		return PolicyGradient
	case pushesDown && hasTeacher:
		return Preference
	case pushesDown:
		return Other
	case hasTeacher && 2*len(fitting) < len(trained) && o.run.Text().Ahead != 0:
		return Distillation
	case o.IsSampled && (2*len(fitting) >= len(trained) && !o.weighsAlike() || trained == nil):
		return PolicyGradient
	case o.ranksScores():
		return RewardModel
	case facts.TokenWeights(o.run) == "":
		return CrossEntropy
	}
	return Other
}

// hasManyWeights tells rewards from labels, which give two weights until the policy has parted from its reference.
func (o *Objective) hasManyWeights() bool {
	hasParted := slices.ContainsFunc(o.References(), func(n *Network) bool { return n.Compare(n.AtFirstStep()).Differs })
	return !hasParted && !slices.ContainsFunc(o.Steps[0].Readings(), func(reading Advantages) bool {
		values := slices.Sorted(slices.Values(lists.Map(reading.Of(o.Steps[0].Answers), func(a Advantage) float64 { return a.Value })))
		return len(slices.CompactFunc(values, func(x, y float64) bool { return numeric.Near(x, y, 0.05) })) <= 3
	})
}

// weighsAlike is true for fine-tuning on the model's own samples.
func (o *Objective) weighsAlike() bool {
	return !slices.ContainsFunc(o.Steps, func(s *Step) bool {
		trained := lists.Filter(s.Answers, func(a *Answer) bool { return a.Trained != nil })
		return !slices.ContainsFunc(s.Readings(), func(reading Advantages) bool {
			return !slices.ContainsFunc(trained, func(a *Answer) bool { return !numeric.Near(reading[a].Value, reading[trained[0]].Value, 0.1) })
		})
	})
}

// PushesDownAlike is true if nearly all rejected answers have one weight, as they do when every pair's margin is 0.
func (o *Objective) PushesDownAlike() bool {
	byReading := map[int][]float64{}
	for _, s := range o.Steps {
		rejected := lists.Filter(s.Answers, func(a *Answer) bool { return a.Weight < 0 })
		for i, reading := range s.Readings() {
			byReading[i] = append(byReading[i], lists.Map(rejected, func(a *Answer) float64 { return reading[a].Value })...)
		}
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(byReading)), func(weights []float64) bool {
		usual := numeric.Median(weights)
		return 4*lists.Count(weights, func(w float64) bool { return numeric.Near(w, usual, 2*o.Rounding) }) >= 3*len(weights)
	})
}

// ranksScores is true if a loss pushes as many scores up as down, and as hard.
func (o *Objective) ranksScores() bool {
	passes := o.run.FinitePasses()
	return passes != nil && !slices.ContainsFunc(passes, func(pass *record.Pass) bool {
		weights := lists.Map(pass.Scored, func(row record.ScoredRow) Advantage { return Advantage{Value: float64(row.Weight)} })
		return BalanceOf(weights, 0.05) != Balanced
	})
}

// Groups lists those of the steps that have whole ones. Rows that were seen to be sampled count only at their first step.
func (o *Objective) Groups() []Group {
	return lists.FlatMap(lists.Filter(o.Steps, func(s *Step) bool { return s.GroupSize() > 1 && (s.IsFresh || !o.IsSampled) }), func(s *Step) []Group { return s.Groups })
}

// WithoutSignal counts the groups whose rows all have the same reward. A penalty may still give them small weights.
func (o *Objective) WithoutSignal() int {
	largest := 0.0
	for _, a := range lists.Filter(o.Answers, (*Answer).IsWeighed) {
		largest = max(largest, math.Abs(a.Weight))
	}
	return lists.Count(o.Groups(), func(g Group) bool {
		return !slices.ContainsFunc(g, func(a *Answer) bool {
			return a.IsWeighed() && math.Abs(a.Weight) > 0.02*largest || math.IsNaN(a.Weight)
		})
	})
}

// Is needs one of some kinds. It is met where the recording has a gap, which Seen then reports.
func Is(what string, kinds ...Kind) facts.Need {
	return func(r *facts.Run) string {
		if Seen(r) != "" && facts.PredictsTokens(r) == "" || slices.Contains(kinds, Of(r).Kind) {
			return ""
		}
		return "the objective is not " + what
	}
}

// Seen needs what an objective is recognised by.
func Seen(r *facts.Run) string {
	return cmp.Or(facts.Recorded(record.OfTokens, record.OfRollouts, record.OfPreferences)(r), facts.FiniteStep(r))
}
