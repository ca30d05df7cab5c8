package mesh

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// joinTensorParallel makes one process of the ranks that split one stage's tensors.
func joinTensorParallel(members []*Member) *Group {
	g := &Group{Process: members[0].whole, Members: members, Parts: map[*record.Update][]Part{}}
	if len(members) > 1 {
		ranks := lists.Map(members, func(m *Member) *record.Process { return new(*m.whole) })
		eachAcross(ranks, func(p *record.Process) *[]*record.Pass { return &p.Passes }, joinContributions)
		eachAcross(ranks, func(p *record.Process) *[]*record.Update { return &p.Updates }, joinGradients)
		g.Process = ranks[0]
		g.Updates = g.Updates[:slices.Min(lists.Map(ranks, func(p *record.Process) int { return len(p.Updates) }))]
	}
	for i, u := range g.Updates {
		g.Parts[u] = lists.Map(members, func(m *Member) Part { return Part{m, m.Updates[i], m.whole.Updates[i]} })
	}
	return g
}

// joinContributions takes plain gradients that differ for summands, as a norm's are under sequence parallelism.
func joinContributions(passes []*record.Pass) {
	added := map[int][]record.Floats{}
	for _, pass := range passes {
		for _, c := range pass.Gradients {
			added[c.Weight] = append(added[c.Weight], c.Added)
		}
	}
	passes[0] = edited(passes[0], func(pass *record.Pass) {
		pass.Gradients = lists.Map(pass.Gradients, func(c record.Contribution) record.Contribution {
			mean := scaledSum(added[c.Weight], 1/float32(len(added[c.Weight])))
			if !c.OfMesh && norm(scaledSum([]record.Floats{c.Added, scaledSum(added[c.Weight], -1/float32(len(added[c.Weight])))}, 1)) > 0.05*norm(mean) {
				mean = scaledSum(added[c.Weight], 1)
			}
			c.Added = mean
			return c
		})
	})
}

// joinGradients sums those that the optimiser is yet to sum.
func joinGradients(updates []*record.Update) {
	gradients := map[int][]record.Floats{}
	for _, u := range updates {
		for _, t := range u.Tensors {
			gradients[t.Weight] = append(gradients[t.Weight], t.Gradient)
		}
	}
	updates[0] = edited(updates[0], func(u *record.Update) {
		u.Tensors = lists.Map(u.Tensors, func(t *record.UpdatedTensor) *record.UpdatedTensor {
			all := gradients[t.Weight]
			if !t.IsSummand || norm(t.Gradient) == 0 {
				return t
			}
			return edited(t, func(joined *record.UpdatedTensor) {
				joined.Gradient = scaledSum(all, 1/float32(len(all)))
				joined.GradientNorm = new(record.Number(t.GradientNorm.Or(0) * norm(joined.Gradient) / norm(t.Gradient)))
			})
		})
	})
}

func scaledSum(samples []record.Floats, factor float32) (total record.Floats) {
	for _, each := range samples {
		total = sum(total, each)
	}
	return lists.Map(total, func(x float32) float32 { return x * factor })
}

func norm(sample record.Floats) (length float64) {
	for _, x := range sample {
		length += float64(x) * float64(x)
	}
	return math.Sqrt(length)
}
