package facts

import (
	"cmp"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
)

// History is what became of one weight in one process.
type History struct {
	// Reached is set if a pass added to its gradient, and Stepped if an optimiser then found one.
	Reached, Stepped bool
	// InStep is set if an optimiser that holds it has stepped.
	InStep bool
	// Nonzero is set if that gradient ever was.
	Nonzero bool
	// Checked counts the times that its digest was taken, and Moved is set if one differed from the first.
	Checked int
	Moved   bool
}

// HistoriesOf has one for each weight.
func HistoriesOf(p *record.Process) []History {
	all := make([]History, len(p.Weights))
	look := func(weight int, digest int64) {
		all[weight].Checked++
		all[weight].Moved = all[weight].Moved || digest != p.Weights[weight].Digest
	}
	for _, pass := range p.Passes {
		for _, weight := range pass.Reached {
			all[weight].Reached = true
		}
	}
	for _, u := range p.Updates {
		for _, t := range u.Tensors {
			look(t.Weight, t.Digest)
			h := &all[t.Weight]
			h.InStep = true
			h.Stepped, h.Nonzero = h.Stepped || t.Gradient != nil, h.Nonzero || t.GradientNorm.Or(0) != 0
			// Changes of one ulp each may cancel in a digest.
			h.Moved = h.Moved || !u.Skipped && !numeric.EqualBits(t.Before.Values, t.After.Values)
		}
		for weight, digest := range u.Others {
			look(weight, digest)
		}
	}
	return all
}

// joinHistories joins the first launch's ranks, since each may hold a shard or use other experts.
func (r *Run) joinHistories() []History {
	all := HistoriesOf(r.Lead)
	for _, p := range r.launches[0][1:] {
		for i, h := range HistoriesOf(p) {
			if i < len(all) && p.Weights[i].Name == r.Lead.Weights[i].Name {
				a := &all[i]
				a.InStep = a.InStep || h.InStep
				a.Reached, a.Stepped, a.Nonzero, a.Moved = a.Reached || h.Reached, a.Stepped || h.Stepped, a.Nonzero || h.Nonzero, a.Moved || h.Moved
			}
		}
	}
	return all
}

// WeightsWhere lists the numbers of the lead's weights that pass a test.
func (r *Run) WeightsWhere(test func(*record.Weight, History) bool) (numbers []int) {
	for number, h := range r.Histories() {
		if test(r.Lead.Weights[number], h) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// LatestWeights holds those of a process's first n weights that no model built later has replaced.
func LatestWeights(p *record.Process, n int) map[*record.Weight]bool {
	firstStep, lastStep := map[int]int{}, map[int]int{}
	for _, u := range p.Updates {
		for _, weight := range u.Weights {
			firstStep[weight], lastStep[weight] = cmp.Or(firstStep[weight], u.Order), u.Order
		}
	}
	latest, byName := map[*record.Weight]bool{}, map[string]int{}
	for number, w := range p.Weights[:n] {
		name := WeightName(p, number)
		if earlier, ok := byName[name]; ok && w.Model >= 0 && lastStep[earlier] > 0 && lastStep[earlier] < firstStep[number] {
			delete(latest, p.Weights[earlier])
		}
		latest[w], byName[name] = true, number
	}
	return latest
}

// ModelsInUse holds the models of which some weight got a gradient.
func (r *Run) ModelsInUse() map[int]bool {
	inUse := map[int]bool{}
	for _, number := range r.WeightsWhere(func(w *record.Weight, h History) bool { return h.Reached && w.Model >= 0 }) {
		inUse[r.Lead.Weights[number].Model] = true
	}
	return inUse
}

// WeightName starts with the model's class where a script has several.
func WeightName(p *record.Process, number int) string {
	switch w := p.Weights[number]; {
	case w.Model < 0:
		return "a tensor of shape " + words.Shape(w.Shape)
	case len(slices.Compact(slices.Clone(p.Models))) > 1:
		return p.Models[w.Model] + "." + w.Name
	default:
		return w.Name
	}
}

// NamesOf gives each weight's name.
func NamesOf(p *record.Process, weights []int) []string {
	return lists.Map(weights, func(weight int) string { return WeightName(p, weight) })
}

// WeightNames names the first few, and counts the rest.
func WeightNames(p *record.Process, weights []int) string { return words.Listed(NamesOf(p, weights)) }
