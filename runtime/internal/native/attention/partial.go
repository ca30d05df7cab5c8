package attention

import (
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/native/random"
)

// masked is finite so that a block with nothing to attend to merges as zero, not as NaN.
const masked = -1e30

// partial is a softmax over some of the keys, not yet normalised. Its fp32 fields have
// the axes [rank, row, key head, query, group, feature or 1].
type partial struct {
	peak     *graph.Node // the highest score
	total    *graph.Node // Σ exp(score - peak)
	weighted *graph.Node // Σ exp(score - peak) · value
}

func (p Problem) attend(queries, keys block) partial {
	scores := p.Contract("rbqhgf,rbkhf->rbhqgk", queries.vectors, keys.vectors, p.precision(), dtypes.Float32)
	if scores = graph.MulScalar(scores, p.Scale); p.Cap > 0 {
		scores = SoftCap(scores, p.Cap)
	}
	d := scores.Shape().Dimensions

	forEachHead := func(x *graph.Node) *graph.Node { return graph.ExpandAxes(x, 2, 4) }
	from, to := ofQuery(queries.position), ofKey(keys.position)

	if p.Bias != nil {
		bias := graph.Reshape(p.Bias(graph.MaxScalar(graph.Sub(from, to), 0)), d[0], d[1], d[2], d[4], d[3], d[5])
		scores = graph.Add(scores, graph.Transpose(bias, 3, 4))
	}
	allowed := p.Pattern.narrow(Causal(queries.sample, queries.column, keys.sample, keys.column), from, to)
	scores = graph.Where(graph.BroadcastToDims(forEachHead(allowed), d...), scores, graph.FillScalar(p.Graph, scores.Shape(), masked))

	peak := graph.StopGradient(p.Keep(graph.ReduceAndKeep(scores, graph.ReduceMax, -1)))
	weights := graph.Exp(graph.Sub(scores, peak))
	total := p.Keep(graph.ReduceAndKeep(weights, graph.ReduceSum, -1))
	if p.Dropout > 0 {
		head := graph.IotaFull(p.Graph, shapes.Make(dtypes.Uint32, 1, 1, d[2], 1, d[4], 1))
		pair := random.Extend(ofQuery(queries.dropoutKey), to)
		weights = random.Dropout(weights, random.Extend(forEachHead(pair), head), p.Dropout)
	}
	return partial{peak, total, p.Contract("rbhqgk,rbkhf->rbhqgf", weights, keys.values, p.precision(), dtypes.Float32)}
}

// merge is the softmax over the keys of both.
func (a partial) merge(b partial) partial {
	peak := graph.Max(a.peak, b.peak)
	shareA, shareB := graph.Exp(graph.Sub(a.peak, peak)), graph.Exp(graph.Sub(b.peak, peak))
	mix := func(x, y *graph.Node) *graph.Node { return graph.Add(graph.Mul(x, shareA), graph.Mul(y, shareB)) }
	return partial{peak, mix(a.total, b.total), mix(a.weighted, b.weighted)}
}

// onlyOn makes a partial merge as nothing on the ranks where the condition is false.
func (a partial) onlyOn(ranks *graph.Node) partial {
	a.peak = graph.Where(ranks, a.peak, graph.FillScalar(ranks.Graph(), a.peak.Shape(), masked))
	return a
}

// SoftCap bends x so that it stays within ±limit.
func SoftCap(x *graph.Node, limit float64) *graph.Node {
	return graph.MulScalar(graph.Tanh(graph.DivScalar(x, limit)), limit)
}
