package mesh

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// copyID names one whole copy of a sharded weight. The n-th ranks that hold each of its parts make the n-th copy.
type copyID struct{ stage, weight, size, nth int }

// copies has, for each rank, the copy that each of its sharded weights belongs to.
type copies []map[int]copyID

func findCopies(ranks []*record.Process) (c copies) {
	holders := map[[3]int]int{}
	for _, p := range ranks {
		own, stage := map[int]copyID{}, stageOf(p)
		for number, w := range p.Weights {
			if w.Shard != nil {
				part := [3]int{stage, number, w.Shard.Part}
				own[number] = copyID{stage, number, len(w.Initial), holders[part]}
				holders[part]++
			}
		}
		c = append(c, own)
	}
	return c
}

// addUp takes each rank's measurements by weight, and gives those of a sharded weight for its whole copy.
func addUp[T any](c copies, own []map[int]T, add func(a, b T) T) (whole []map[int]T) {
	sums := map[copyID]T{}
	for rank, byWeight := range own {
		for weight, id := range c[rank] {
			if part, has := byWeight[weight]; has {
				if sum, has := sums[id]; has {
					part = add(sum, part)
				}
				sums[id] = part
			}
		}
	}
	for rank, byWeight := range own {
		byWeight = maps.Clone(byWeight)
		for weight, id := range c[rank] {
			if sum, has := sums[id]; has && byWeight != nil {
				byWeight[weight] = sum
			}
		}
		whole = append(whole, byWeight)
	}
	return whole
}

// eachAcross calls join with the n-th event of every rank, for as long as all have one. join replaces them.
func eachAcross[T any](ranks []*record.Process, events func(*record.Process) *[]*T, join func([]*T)) {
	fewest := slices.Min(lists.Map(ranks, func(p *record.Process) int { return len(*events(p)) }))
	for _, p := range ranks {
		*events(p) = slices.Clone(*events(p))
	}
	for n := range fewest {
		nth := lists.Map(ranks, func(p *record.Process) *T { return (*events(p))[n] })
		join(nth)
		for i, p := range ranks {
			(*events(p))[n] = nth[i]
		}
	}
}

// withWholeTensors gives each rank the samples and norms of whole tensors, in the place of those of its shards.
func withWholeTensors(ranks []*record.Process) []*record.Process {
	whole, stages := slices.Clone(ranks), map[int][]*record.Process{}
	for i, p := range ranks {
		if slices.ContainsFunc(p.Weights, func(w *record.Weight) bool { return w.Shard != nil }) {
			whole[i] = new(*p)
			stages[stageOf(p)] = append(stages[stageOf(p)], whole[i])
		}
	}
	for _, stage := range stages {
		c := findCopies(stage)
		c.joinWeights(stage)
		eachAcross(stage, func(p *record.Process) *[]*record.Pass { return &p.Passes }, c.joinPasses)
		eachAcross(stage, func(p *record.Process) *[]*record.Clip { return &p.Clips }, c.joinClips)
		eachAcross(stage, func(p *record.Process) *[]*record.Update { return &p.Updates }, c.joinUpdates)
	}
	return whole
}

func byWeight[T any](entries []T, weight func(T) int) map[int]T {
	found := make(map[int]T, len(entries))
	for _, each := range entries {
		found[weight(each)] = each
	}
	return found
}

func (c copies) joinWeights(ranks []*record.Process) {
	own := lists.Map(ranks, func(p *record.Process) map[int]*record.Weight { return maps.Collect(slices.All(p.Weights)) })
	for i, whole := range addUp(c, own, func(a, b *record.Weight) *record.Weight {
		return edited(a, func(w *record.Weight) { w.Initial, w.Digest = sum(a.Initial, b.Initial), a.Digest+b.Digest })
	}) {
		ranks[i].Weights = lists.Map(lists.Range(0, len(whole)), func(number int) *record.Weight {
			return edited(ranks[i].Weights[number], func(w *record.Weight) {
				w.Initial, w.Digest, w.Shard = whole[number].Initial, whole[number].Digest, nil
			})
		})
	}
}

// joinPasses leaves each rank what its own rows added.
func (c copies) joinPasses(passes []*record.Pass) {
	own := lists.Map(passes, func(pass *record.Pass) map[int]record.Contribution {
		return byWeight(pass.Gradients, func(c record.Contribution) int { return c.Weight })
	})
	for i, whole := range addUp(c, own, func(a, b record.Contribution) record.Contribution {
		return record.Contribution{NormBefore: math.Hypot(a.NormBefore, b.NormBefore), NormAfter: math.Hypot(a.NormAfter, b.NormAfter)}
	}) {
		passes[i] = edited(passes[i], func(pass *record.Pass) {
			pass.Gradients = lists.Map(pass.Gradients, func(c record.Contribution) record.Contribution {
				c.NormBefore, c.NormAfter = whole[c.Weight].NormBefore, whole[c.Weight].NormAfter
				return c
			})
		})
	}
}

func (c copies) joinClips(clips []*record.Clip) {
	own := lists.Map(clips, func(clip *record.Clip) map[int]record.ClippedNorm {
		return byWeight(clip.Norms, func(norm record.ClippedNorm) int { return norm.Weight })
	})
	for i, whole := range addUp(c, own, func(a, b record.ClippedNorm) record.ClippedNorm {
		return record.ClippedNorm{Weight: a.Weight, Before: *hypot(&a.Before, &b.Before), After: *hypot(&a.After, &b.After)}
	}) {
		clips[i] = edited(clips[i], func(clip *record.Clip) {
			clip.Norms = slices.SortedFunc(maps.Values(whole), func(a, b record.ClippedNorm) int { return a.Weight - b.Weight })
		})
	}
}

func (c copies) joinUpdates(updates []*record.Update) {
	others := addUp(c, lists.Map(updates, func(u *record.Update) map[int]int64 { return u.Others }), func(a, b int64) int64 { return a + b })
	own := lists.Map(updates, func(u *record.Update) map[int]*record.UpdatedTensor {
		return byWeight(u.Tensors, func(t *record.UpdatedTensor) int { return t.Weight })
	})
	for i, whole := range addUp(c, own, addTensors) {
		updates[i] = edited(updates[i], func(u *record.Update) {
			u.Others, u.Tensors = others[i], lists.Map(u.Tensors, func(t *record.UpdatedTensor) *record.UpdatedTensor {
				if whole[t.Weight].Group != t.Group {
					return t
				}
				return whole[t.Weight]
			})
		})
	}
}

func addTensors(a, b *record.UpdatedTensor) *record.UpdatedTensor {
	return &record.UpdatedTensor{
		Weight: a.Weight, Group: a.Group, IsSummand: a.IsSummand, Gradient: sum(a.Gradient, b.Gradient), Before: addStates(a.Before, b.Before), After: addStates(a.After, b.After),
		GradientNorm: hypot(a.GradientNorm, b.GradientNorm), NormLeft: hypot(a.NormLeft, b.NormLeft), Norm: *hypot(&a.Norm, &b.Norm), Digest: a.Digest + b.Digest,
	}
}

// addStates allows for a rank whose part is empty, and has no state.
func addStates(a, b record.State) record.State {
	joined := record.State{Values: sum(a.Values, b.Values), Count: cmp.Or(a.Count, b.Count), Moments: maps.Clone(a.Moments), Scalars: a.Scalars}
	if len(a.Moments) == 0 {
		joined.Moments, joined.Scalars = map[string]record.Floats{}, b.Scalars
	}
	for name, moment := range b.Moments {
		joined.Moments[name] = sum(a.Moments[name], moment)
	}
	return joined
}

// sum is nil only if both are.
func sum(a, b record.Floats) record.Floats {
	if len(a) != len(b) || a == nil {
		return slices.MaxFunc([]record.Floats{a, b}, func(x, y record.Floats) int { return len(x) - len(y) })
	}
	total := slices.Clone(a)
	for i, x := range b {
		total[i] += x
	}
	return total
}

func hypot(a, b *record.Number) *record.Number {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(record.Number(math.Hypot(float64(*a), float64(*b))))
}
