package audit

import (
	"cmp"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// history is what became of one weight in one process.
type history struct {
	// reached is set if a pass added to its gradient, and stepped if an optimiser then found one.
	reached, stepped bool
	// nonzero is set if that gradient ever was.
	nonzero bool
	// checked counts the times that its digest was taken, and moved is set if one differed from the first.
	checked int
	moved   bool
}

func histories(p *record.Process) []history {
	all := make([]history, len(p.Weights))
	look := func(weight int, digest int64) {
		all[weight].checked++
		all[weight].moved = all[weight].moved || digest != p.Weights[weight].Digest
	}
	for _, pass := range p.Passes {
		for _, c := range pass.Gradients {
			all[c.Weight].reached = true
		}
	}
	for _, u := range p.Updates {
		for _, t := range u.Tensors {
			look(t.Weight, t.Digest)
			h := &all[t.Weight]
			h.stepped, h.nonzero = h.stepped || t.Gradient != nil, h.nonzero || t.GradientNorm.Or(0) != 0
			// Changes of one ulp each may cancel in a digest.
			h.moved = h.moved || !u.Skipped && !equalBits(t.Before.Values, t.After.Values)
		}
		for weight, digest := range u.Others {
			look(weight, digest)
		}
	}
	return all
}

// histories joins the first launch's ranks, since each may hold a shard or use other experts.
func (r *Run) histories() []history {
	all := histories(r.lead)
	for _, p := range r.launches[0][1:] {
		for i, h := range histories(p) {
			if i < len(all) && p.Weights[i].Name == r.lead.Weights[i].Name {
				a := &all[i]
				a.reached, a.stepped, a.nonzero, a.moved = a.reached || h.reached, a.stepped || h.stepped, a.nonzero || h.nonzero, a.moved || h.moved
			}
		}
	}
	return all
}

// weightsWhere lists the numbers of the lead's weights that pass a test.
func (r *Run) weightsWhere(test func(*record.Weight, history) bool) (numbers []int) {
	for number, h := range r.histories() {
		if test(r.lead.Weights[number], h) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// latestWeights holds those of a process's first n weights that no model built later has replaced.
func latestWeights(p *record.Process, n int) map[*record.Weight]bool {
	firstStep, lastStep := map[int]int{}, map[int]int{}
	for _, u := range p.Updates {
		for _, t := range u.Tensors {
			firstStep[t.Weight], lastStep[t.Weight] = cmp.Or(firstStep[t.Weight], u.Order), u.Order
		}
	}
	latest, byName := map[*record.Weight]bool{}, map[string]int{}
	for number, w := range p.Weights[:n] {
		name := weightName(p, number)
		if earlier, ok := byName[name]; ok && w.Model >= 0 && lastStep[earlier] > 0 && lastStep[earlier] < firstStep[number] {
			delete(latest, p.Weights[earlier])
		}
		latest[w], byName[name] = true, number
	}
	return latest
}

// stepsAtARate counts the sound steps whose learning rate is not 0.
func (r *Run) stepsAtARate() (n int) {
	for _, s := range r.sound {
		if s.primary && s.rate() != 0 {
			n++
		}
	}
	return n
}

// rate is the learning rate of the first parameter group that has weights.
func (s *step) rate() float64 { return float64(s.lead().Groups[s.lead().Tensors[0].Group]["lr"]) }
