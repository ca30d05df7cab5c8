package facts

import (
	"cmp"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

const (
	// LayerTolerance is how many noise floors a unit's tensor may be from the reference's.
	LayerTolerance = 5
	// noisiestFloor is the highest at which a tensor says anything. The gradient of a key's bias is all rounding.
	noisiestFloor = 0.1
)

// HasReference needs a model that the built-in trainer or transformers may be able to build again.
func HasReference(r *Run) string {
	return unless(len(r.Lead.LayerReplays) > 0 || LanguageModel(r) == "", "the model is not one of transformers'")
}

// Departs is true if rounding does not explain the distance.
func Departs(d record.Distance) bool {
	return d.Floor <= noisiestFloor && d.Distance > LayerTolerance*d.Floor
}

// Decisive leaves out what lies inside a unit, which a right kernel may split otherwise, and what is mostly rounding.
func Decisive(u record.ReplayedUnit) []record.Distance {
	return lists.Filter(u.Distances, func(d record.Distance) bool {
		return d.Kind != record.InnerInput && d.Kind != record.InnerOutput && d.Floor <= noisiestFloor
	})
}

// DepartingUnits are in the order in which they ran.
func DepartingUnits(units []record.ReplayedUnit) []record.ReplayedUnit {
	return lists.Filter(units, func(u record.ReplayedUnit) bool { return slices.ContainsFunc(Decisive(u), Departs) })
}

// WhyNotCompared is empty for a unit whose agreement would be evidence.
func WhyNotCompared(u record.ReplayedUnit) string {
	isOwn := func(d record.Distance) bool { return d.Kind != record.UnitInput }
	return cmp.Or(u.Unchecked, unless(slices.ContainsFunc(Decisive(u), isOwn), "its numbers are too noisy or too few to tell from rounding"))
}

// LayersReplayed needs every layer of each of transformers' models to have been compared.
func LayersReplayed(r *Run) string {
	if gap := r.Lead.Gaps[record.OfLayers]; gap != "" || r.Lead.LayerReplays == nil {
		return cmp.Or(gap, "no model of transformers' was replayed by layers")
	}
	for _, l := range r.Lead.LayerReplays {
		needed := lists.Filter(l.Units, func(u record.ReplayedUnit) bool { return u.IsLayer })
		if l.Unchecked != "" || len(l.Units) == 0 {
			return l.Model + ": " + cmp.Or(l.Unchecked, "none of its modules was seen to run")
		} else if needed == nil {
			needed = l.Units
		}
		for _, u := range needed {
			if reason := WhyNotCompared(u); reason != "" {
				return u.Name + ": " + reason
			}
		}
	}
	return ""
}

// LayersDifferOnlyBackward is true if the replay by layers has found a wrong gradient, and no wrong output.
func LayersDifferOnlyBackward(r *Run) bool {
	found := lists.FlatMap(r.Lead.LayerReplays, func(l *record.LayerReplay) []record.Distance {
		return lists.Filter(lists.FlatMap(l.Units, Decisive), Departs)
	})
	return found != nil && !slices.ContainsFunc(found, IsForward)
}

// IsForward is false for a gradient.
func IsForward(d record.Distance) bool {
	return d.Kind != record.WeightGradient && d.Kind != record.InputGradient
}
