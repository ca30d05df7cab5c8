package objective

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	shuffles = 20000
	// mostChance is that of a baseline from the whole batch giving advantages that add up to 0 in one such layout.
	mostChance = 1e-4
	// mostRows bounds the search.
	mostRows = 1024
)

// layout splits rows into sets of a size. They are neighbours from an offset on, or else evenly spaced.
type layout struct {
	size, offset         int
	isSpaced, wasSampled bool
}

func (l layout) sets(rows int) (sets [][]int) {
	for set := range rows / l.size {
		sets = append(sets, lists.Map(lists.Range(0, l.size), func(i int) int {
			if l.isSpaced {
				return set + i*rows/l.size
			}
			return (l.offset + set*l.size + i) % rows
		}))
	}
	return sets
}

func layouts(rows int) (all []layout) {
	for _, size := range lists.Filter(lists.Range(2, max(0, rows/2-1)), func(size int) bool { return rows%size == 0 }) {
		for _, wasSampled := range []bool{false, true} {
			all = append(all, layout{size, 0, false, wasSampled}, layout{size, 0, true, wasSampled}, layout{size, 1, false, wasSampled}, layout{size, size - 1, false, wasSampled})
		}
	}
	return all
}

// crossedGroups looks for other sets of rows than the groups, over which the advantages add up to 0 at every step.
func crossedGroups(o *objective.Objective, steps []*objective.Step) rule.Verdict {
	steps = lists.Filter(steps, func(s *objective.Step) bool {
		balances, _ := s.Balances(o.Rounding)
		return slices.Contains(balances, objective.Unbalanced) && len(s.Answers) <= mostRows
	})
	if steps == nil {
		return rule.Held
	}
	for _, l := range layouts(len(steps[0].Answers)) {
		chance := 1.0
		for _, s := range steps {
			chance *= l.chance(s, o.Rounding)
		}
		if chance < mostChance {
			rows := lists.Map(l.sets(len(steps[0].Answers))[0], func(i int) string { return fmt.Sprint(i + 1) })
			return rule.Found(job.Error, steps[0].LastPass().At, "Rows are weighed against those of other prompts",
				"Each prompt has %d rows, and their advantages do not add up to 0. Those of other sets of %d rows do, such as rows %s.\n"+
					"The rewards are grouped in another order than the rows have, or the advantages are put back in one. Check each view, transpose and repeat.",
				steps[0].GroupSize(), l.size, words.Listed(rows)).During(steps[0].Step)
		}
	}
	return rule.Held
}

// chance is how often shuffled advantages add up as these do. It is infinite if they do not.
func (l layout) chance(s *objective.Step, rounding float64) float64 {
	answers := s.Answers
	if l.wasSampled {
		answers = s.InSampledOrder()
	}
	if answers == nil || len(answers)%l.size != 0 {
		return math.Inf(1)
	}
	sets, buffer := l.sets(len(answers)), make([]objective.Advantage, l.size)
	addsUp := func(values []objective.Advantage) bool {
		balanced := 0
		for _, set := range sets {
			for i, row := range set {
				buffer[i] = values[row]
			}
			if balance := objective.BalanceOf(buffer, rounding); balance == objective.Unbalanced {
				return false
			} else if balance == objective.Balanced {
				balanced++
			}
		}
		return balanced > 1
	}
	reading := lists.Find(s.Readings(), func(each objective.Advantages) bool { return addsUp(each.Of(answers)) })
	if reading == nil || areBatches(answers, sets) {
		return math.Inf(1)
	}
	// A prompt's rewards are alike, so they are shuffled within their groups, unless the sets hold whole ones.
	pools := lists.Map(s.Groups, func(g objective.Group) []int {
		return lists.Map(g, func(a *objective.Answer) int { return slices.Index(answers, a) })
	})
	if !l.isSpaced && l.offset == 0 && l.size%s.GroupSize() == 0 && slices.Equal(pools[0], lists.Range(0, len(pools[0]))) {
		pools = [][]int{lists.Range(0, len(answers))}
	}
	values, random, hits := reading.Of(answers), rand.New(rand.NewPCG(0, 0)), 1.0
	for range shuffles {
		for _, pool := range pools {
			random.Shuffle(len(pool), func(i, j int) { values[pool[i]], values[pool[j]] = values[pool[j]], values[pool[i]] })
		}
		if addsUp(values) {
			hits++
		}
	}
	return hits / shuffles
}

// areBatches is true if the sets are whole micro-batches or ranks, whose mean is a baseline from the batch.
func areBatches(answers []*objective.Answer, sets [][]int) bool {
	setOf := map[*facts.MicroBatch]int{}
	for i, set := range sets {
		for _, row := range set {
			if known, ok := setOf[answers[row].Batch]; ok && known != i {
				return false
			}
			setOf[answers[row].Batch] = i
		}
	}
	return true
}
