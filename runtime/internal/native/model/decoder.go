package model

import (
	"fmt"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/attention"
	"github.com/trainspec/trainspec/runtime/internal/native/random"
)

// decoder assembles the model's stages, top to bottom.
func (b *builder) decoder() {
	b.Embedding = b.build("embedding", "", func() part {
		b.Table = b.embeddingTable()
		return chain(b.lookUp(b.Table), b.scaleEmbedding, b.addedPositions(), b.dropout("embedding", b.embeddingDropout))
	})
	for i, kind := range b.layers {
		prefix := fmt.Sprint(b.names.layer, i, ".")
		b.Layers = append(b.Layers, b.build(fmt.Sprint("layer ", kind), prefix, func() part { return b.layer(kind) }))
	}
	b.Head = b.build("head", "", func() part {
		b.Output = b.headWeight(b.Table)
		return chain(b.norm(b.names.finalNorm, b.Hidden), lower, b.linearOver(b.names.head, b.Output, false).apply, b.capLogits)
	})
}

func (b *builder) embeddingTable() *Weight {
	table := b.weight(b.names.embedding+".weight", func(key random.Key, n int) []float32 {
		values := normal(b.initSpread)(key, n)
		if b.paddingID >= 0 && b.paddingID < b.Vocabulary {
			clear(values[b.paddingID*b.Hidden:][:b.Hidden])
		}
		return values
	}, b.Vocabulary, b.Hidden)
	table.Embedding = true
	return table
}

func (b *builder) lookUp(table *Weight) part {
	return func(p *Pass, ids *graph.Node) *graph.Node {
		x := rows(p.Weights[table], ids)
		if b.paddingID < 0 {
			return x
		}
		return graph.Where(graph.Equal(ids, graph.ConstAs(ids, b.paddingID)), graph.StopGradient(x), x)
	}
}

// scaleEmbedding rounds its factor to the weights' type, as Gemma does.
func (b *builder) scaleEmbedding(_ *Pass, x *graph.Node) *graph.Node {
	if b.embeddingScale == 0 {
		return x
	}
	return graph.MulScalar(x, tensor.Of([]float32{float32(b.embeddingScale)}, 1).As(b.storage).Floats()[0])
}

func (b *builder) capLogits(_ *Pass, logits *graph.Node) *graph.Node {
	if b.logitCap == 0 {
		return logits
	}
	return attention.SoftCap(widen(logits), b.logitCap)
}

// headWeight is the embedding table itself where they are tied. As in PEFT, adapting or
// saving either one gives the head a copy of its own.
func (b *builder) headWeight(table *Weight) *Weight {
	name := b.names.head + ".weight"
	separately := b.adapters != nil && (table.Trainable || b.adapters.saves(name) || b.adapters.adapts(b.names.head, true))
	if b.tied && !separately {
		return b.use(table)
	}
	head := b.weight(name, normal(b.initSpread), b.Vocabulary, b.Hidden)
	if b.tied {
		head.origin, head.init = table.Name, table.init
	}
	return head
}

// layer adds two branches to the residual stream, one after the other or side by side.
func (b *builder) layer(kind layerKind) part {
	if kind.mixer == gatedMLP {
		branch := chain(b.norm("norm", b.Hidden), lower, b.gatedMLP(), b.dropout("mlp", b.residualDropout))
		return func(p *Pass, x *graph.Node) *graph.Node { return graph.Add(x, widen(branch(p, x))) }
	}
	attend := chain(b.norm(b.names.attentionNorm, b.Hidden), lower, b.selfAttention(kind), keep,
		b.norm(b.names.attentionOutputNorm, b.Hidden), b.dropout("attention", b.residualDropout))
	feedForward := chain(b.norm(b.names.mlpNorm, b.Hidden), lower, b.feedForward(kind), b.norm(b.names.mlpOutputNorm, b.Hidden), b.dropout("mlp", b.residualDropout))
	return func(p *Pass, x *graph.Node) *graph.Node {
		attended := graph.Add(x, widen(attend(p, x)))
		if !b.parallelResidual {
			x = attended
		}
		return graph.Add(attended, widen(feedForward(p, x)))
	}
}

func (b *builder) feedForward(kind layerKind) part {
	if kind.hasExperts {
		return b.mixture()
	}
	return b.mlp(b.names.mlp, b.Intermediate)
}

// mlp is down(act(up(x))), or with a gate, down(act(gate(x)) · up(x)).
func (b *builder) mlp(names mlpNames, width int) part {
	var expansions []linear
	for _, name := range []string{names.gate, names.up} {
		if name != "" {
			expansions = append(expansions, b.linear(name, b.Hidden, width, b.mlpBias, b.initSpread))
		}
	}
	if names.gateAndUp != "" {
		expansions = append(expansions, b.linear(names.gateAndUp, b.Hidden, 2*width, b.mlpBias, b.initSpread))
	}
	contract := b.linear(names.down, width, b.Hidden, b.mlpBias, b.outputInitSpread)
	activate := activations[b.activation]
	return chain(func(p *Pass, x *graph.Node) *graph.Node {
		expanded := fanOut(p, x, keep, expansions...)
		if names.gateAndUp != "" {
			expanded = p.Cut(expanded[0], width, width)
		}
		if x = activate(widen(expanded[0])); len(expanded) == 1 {
			return x
		}
		return graph.Mul(x, widen(expanded[1]))
	}, lower, contract.keepInput, contract.apply)
}
