package engine

import (
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

// hasMemoryToSpare holds for one rank on a card, unless the job is so small that more programs would only slow its start.
func (e *Engine) hasMemoryToSpare() bool {
	// For each token, and each feature of each layer or each logit. The first is several times what is kept.
	const featureBytes, logitBytes, roundedBytes = 32, 8, 2
	m := e.Model
	perToken := int64(featureBytes*len(m.Layers)*(m.Hidden+m.Intermediate) + logitBytes*m.Vocabulary)
	_, trainable := m.CountParameters()
	return e.Kind == device.CUDA && e.Ranks == 1 && !e.QuickPasses && e.Fits(perToken*e.MostTokens()+roundedBytes*trainable)
}

// roundWeights gives a job with spare memory a copy of each trained matrix in the precision of products.
// Updates keep the copies current as they go, which moves a sixth of the bytes that rounding for both passes would.
func (e *Engine) roundWeights() {
	if !e.SpareMemory || !e.keeps || e.dtype() == dtypes.Float32 {
		return
	}
	isMatrix := func(p *parameter) bool { return p.Shape.Rank() == 2 && (!p.Embedding || p.Weight == e.Model.Output) }
	for _, b := range slices.Concat(e.groups...) {
		if h := b.value; h.rounded == nil && h.Shape.DType == dtypes.Float32 && slices.ContainsFunc(b.members, isMatrix) {
			h.rounded = e.Run(device.Call{
				Name: "round", Inputs: []*device.Array{h.Array},
				Build: func(_ *tracing.Trace, value, _ []*graph.Node) (outputs, _ []*graph.Node) {
					return []*graph.Node{graph.ConvertDType(value[0], e.dtype())}, nil
				},
			})[0]
		}
	}
}

// withCopies lists the arrays that have a rounded copy, and those copies.
func withCopies(list []*stateArray) (copied []*stateArray, copies []*device.Array) {
	for _, h := range list {
		if h.rounded != nil {
			copied, copies = append(copied, h), append(copies, h.rounded)
		}
	}
	return copied, copies
}
