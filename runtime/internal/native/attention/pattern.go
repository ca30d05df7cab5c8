package attention

import "github.com/gomlx/gomlx/pkg/core/graph"

// SparseBlock is how many tokens the sparse layouts treat as one.
const SparseBlock = 16

// Pattern narrows which earlier tokens of its sample a token sees. The zero value sees all.
type Pattern struct {
	Window int    // if set, only the last Window tokens, itself included
	Layout string // if set, a key of Layouts
	// RandomBlocks holds bigbird's one extra block for each block of queries.
	RandomBlocks *graph.Node
}

// layout says whether a block of queries sees a block of keys that is not after it.
type layout func(p Pattern, query, key *graph.Node) *graph.Node

// Layouts are DeepSpeed's sparse layouts, with GPT-NeoX's settings.
var Layouts = map[string]layout{
	"local": func(_ Pattern, query, key *graph.Node) *graph.Node { return within(2, query, key) },
	"sparse_fixed": func(_ Pattern, query, key *graph.Node) *graph.Node {
		return graph.Or(sameGroup(query, key), graph.IsZero(graph.Rem(graph.OnePlus(key), graph.ConstAs(key, groupBlocks))))
	},
	"sparse_variable": func(_ Pattern, query, key *graph.Node) *graph.Node {
		return graph.Or(sameGroup(query, key), graph.IsZero(key))
	},
	"bslongformer": longformer,
	"bigbird": func(p Pattern, query, key *graph.Node) *graph.Node {
		drawn := graph.ConvertDType(graph.Gather(p.RandomBlocks, graph.InsertAxes(query, -1)), key.DType())
		return graph.Or(longformer(p, query, key), graph.Equal(drawn, key))
	},
}

const groupBlocks = 4

func longformer(_ Pattern, query, key *graph.Node) *graph.Node {
	return graph.Or(within(1, query, key), graph.IsZero(key))
}

func within(distance int, query, key *graph.Node) *graph.Node {
	return graph.LessOrEqual(graph.Sub(query, key), graph.ConstAs(query, distance))
}

func sameGroup(query, key *graph.Node) *graph.Node {
	return graph.Equal(quotient(query, groupBlocks), quotient(key, groupBlocks))
}

func quotient(x *graph.Node, divisor int) *graph.Node { return graph.Div(x, graph.ConstAs(x, divisor)) }

// Pairs of tokens have the axes [rank, row, query, key].
func ofQuery(x *graph.Node) *graph.Node { return graph.InsertAxes(x, -1) }
func ofKey(x *graph.Node) *graph.Node   { return graph.InsertAxes(x, tokenAxis) }

// Causal holds for the pairs whose key lies in the query's sample, and not after it.
func Causal(querySample, queryColumn, keySample, keyColumn *graph.Node) *graph.Node {
	return graph.And(graph.Equal(ofQuery(querySample), ofKey(keySample)), graph.LessOrEqual(ofKey(keyColumn), ofQuery(queryColumn)))
}

// narrow takes from the allowed pairs those whose positions the pattern excludes.
func (p Pattern) narrow(allowed, query, key *graph.Node) *graph.Node {
	if p.Window > 0 {
		allowed = graph.And(allowed, within(p.Window-1, query, key))
	}
	if p.Layout != "" {
		allowed = graph.And(allowed, Layouts[p.Layout](p, quotient(query, SparseBlock), quotient(key, SparseBlock)))
	}
	return allowed
}
