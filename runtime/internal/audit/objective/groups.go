package objective

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
)

// Group holds a step's answers to one prompt.
type Group []*Answer

// Step has the answers of all ranks, in the order in which they are trained.
type Step struct {
	*facts.Step
	Answers []*Answer
	Groups  []Group
	// IsFresh is set if no step is known to lie between the sampling of its answers and their training.
	IsFresh bool
}

func newStep(s *facts.Step, answers []*Answer, isFirst bool) *Step {
	step := &Step{Step: s, Answers: answers, IsFresh: isFirst}
	if slices.ContainsFunc(answers, func(a *Answer) bool { return a.Sampled != nil }) {
		step.IsFresh = !slices.ContainsFunc(answers, func(a *Answer) bool { return a.Sampled != nil && a.Sampler().StepsSince > 0 })
	}
	known := lists.Filter(answers, func(a *Answer) bool { return a.First >= 0 })
	indices := map[string]int{}
	for _, a := range answers {
		// A row without a gradient shows no prompt of its own.
		if a.First < 0 {
			a.First = a.Start + promptLength(a, known, answers) - 1
		}
		key := fmt.Sprint(a.prompt())
		if _, ok := indices[key]; !ok {
			indices[key], step.Groups = len(step.Groups), append(step.Groups, nil)
		}
		step.Groups[indices[key]] = append(step.Groups[indices[key]], a)
	}
	return step
}

// promptLength takes another row's prompt if that fits, or else what the row shares with those that are most like it.
func promptLength(a *Answer, known, all []*Answer) int {
	if other := lists.Find(known, func(other *Answer) bool { return lists.CommonPrefixLen(a.IDs(), other.prompt()) == len(other.prompt()) }); other != nil {
		return len(other.prompt())
	}
	shared := lists.Map(all, func(other *Answer) int { return lists.CommonPrefixLen(a.IDs(), other.IDs()) })
	slices.SortFunc(shared, func(x, y int) int { return y - x })
	size := 2
	if known != nil {
		size = lists.Count(known, func(other *Answer) bool { return slices.Equal(other.prompt(), known[0].prompt()) })
	}
	return max(1, shared[min(size, len(shared))-1])
}

// GroupSize is the least that a group has, if all have a multiple of that. It is 1 where groups are spread over steps.
func (s *Step) GroupSize() int {
	size := len(slices.MinFunc(s.Groups, func(a, b Group) int { return len(a) - len(b) }))
	if slices.ContainsFunc(s.Groups, func(g Group) bool { return len(g)%size != 0 }) {
		return 1
	}
	return size
}

// InSampledOrder is nil unless each answer is a sampled row of its own.
func (s *Step) InSampledOrder() []*Answer {
	compare := func(a, b *Answer) int { return cmp.Or(a.Batch.Rank-b.Batch.Rank, a.Order-b.Order) }
	sorted := slices.SortedStableFunc(slices.Values(s.Answers), compare)
	if slices.ContainsFunc(sorted, func(a *Answer) bool { return a.Sampled == nil }) {
		return nil
	}
	return sorted
}

// AreAlike is true if a group's rows are all the same.
func (g Group) AreAlike() bool {
	return !slices.ContainsFunc(g, func(a *Answer) bool { return !slices.Equal(a.IDs(), g[0].IDs()) })
}

// Advantage is an answer's weight, with the loss's divisor undone as far as that differs among rows.
type Advantage struct{ Value, Doubt float64 }

// Advantages has those of a step's answers.
type Advantages map[*Answer]Advantage

// Readings gives the advantages under each usual way of dividing a loss. The first is a divisor that all rows share.
func (s *Step) Readings() (readings []Advantages) {
	tokens, rows := map[*facts.MicroBatch]float64{}, map[*facts.MicroBatch]float64{}
	for _, a := range s.Answers {
		tokens[a.Batch], rows[a.Batch] = tokens[a.Batch]+float64(a.Length()), rows[a.Batch]+1
	}
	for _, divisor := range []func(*Answer) float64{
		func(*Answer) float64 { return 1 },
		func(a *Answer) float64 { return float64(a.Length()) * rows[a.Batch] },
		func(a *Answer) float64 { return float64(a.Length()) },
		func(a *Answer) float64 { return tokens[a.Batch] },
		func(a *Answer) float64 { return rows[a.Batch] },
	} {
		// A short row does not show how far a penalty moves its weights.
		typical := numeric.Median(lists.Map(s.Answers, func(a *Answer) float64 { return a.Spread * divisor(a) }))
		reading := Advantages{}
		for _, a := range s.Answers {
			reading[a] = Advantage{a.Weight * divisor(a), max(typical, a.Spread*divisor(a))}
		}
		readings = append(readings, reading)
	}
	return readings
}

// Of lists some answers'.
func (all Advantages) Of(answers []*Answer) []Advantage {
	return lists.Map(answers, func(a *Answer) Advantage { return all[a] })
}

// Balance says whether some advantages add up to 0, as they do when their own mean is the baseline.
type Balance int

// Unclear is for those that are 0 or hardly known.
const (
	Unclear Balance = iota
	Balanced
	Unbalanced
)

// BalanceOf takes the relative error of a weight.
func BalanceOf(advantages []Advantage, rounding float64) Balance {
	var sum, size, doubt float64
	for _, a := range advantages {
		sum, size, doubt = sum+a.Value, size+math.Abs(a.Value), doubt+a.Doubt
	}
	switch doubt += rounding * size; {
	case math.Abs(sum) > 2*doubt:
		return Unbalanced
	case math.Abs(sum) <= doubt && doubt < 0.15*size:
		return Balanced
	}
	return Unclear
}

// Balances judges each group, under the reading that balances most of them.
func (s *Step) Balances(rounding float64) (best []Balance, reading Advantages) {
	most := -1
	for _, each := range s.Readings() {
		balances := lists.Map(s.Groups, func(g Group) Balance { return BalanceOf(each.Of(g), rounding) })
		if n := lists.Count(balances, func(b Balance) bool { return b == Balanced }); n > most {
			best, reading, most = balances, each, n
		}
	}
	return best, reading
}
