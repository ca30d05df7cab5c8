package model

import (
	"math"

	"github.com/trainspec/trainspec/runtime/job"
)

var gpt2 = family{
	class: "GPT2LMHeadModel",
	read: func(c config) Architecture {
		a := Architecture{
			Hidden: c.size("n_embd"), Heads: c.size("n_head"),
			normBias: true, normEpsilon: setting(c, "layer_norm_epsilon", 1e-5),
			activation: c.activation("activation_function", "gelu_new"),
			qkvBias:    true, outputBias: true, mlpBias: true, transposedLinears: true,
			positions: learnedPositions, maxPositions: c.sizeOr("n_positions", 1024),
			embeddingDropout: c.rate("embd_pdrop", 0.1), residualDropout: c.rate("resid_pdrop", 0.1),
			attentionDropout: c.rate("attn_pdrop", 0.1),
			tied:             setting(c, "tie_word_embeddings", true), paddingID: -1,
			initSpread: setting(c, "initializer_range", 0.02),
			names: names{
				base: "transformer.", embedding: "transformer.wte", positionTable: "transformer.wpe",
				layer: "transformer.h.", finalNorm: "transformer.ln_f", head: "lm_head",
				attentionNorm: "ln_1", mlpNorm: "ln_2", qkv: []string{"attn.c_attn"}, output: "attn.c_proj",
				mlp: mlpNames{up: "mlp.c_fc", down: "mlp.c_proj"},
			},
		}
		a.Intermediate = c.sizeOr("n_inner", 4*a.Hidden)
		a.KVHeads, a.HeadSize = a.Heads, c.quotient(a.Hidden, "n_head", a.Heads)
		a.layers = c.layers("n_layer", a.HeadSize)
		a.outputInitSpread = depthScaled(a.initSpread, len(a.layers))
		scaled, byDepth := setting(c, "scale_attn_weights", true), setting(c, "scale_attn_by_inverse_layer_idx", false)
		for i := range a.layers {
			if !scaled {
				a.layers[i].scale = 1
			}
			if byDepth {
				a.layers[i].scale /= float64(i + 1)
			}
		}
		return a
	},
	describe: func(m *job.Model, maxPositions int) object {
		return object{
			"n_layer": m.Layers, "n_embd": m.HiddenSize, "n_inner": m.IntermediateSize, "n_head": m.Heads,
			"n_positions": maxPositions, "embd_pdrop": 0, "resid_pdrop": 0, "attn_pdrop": 0,
		}
	},
}

// depthScaled is GPT-2's spread for the two projections that each layer adds to the residual stream.
func depthScaled(spread float64, layers int) float64 { return spread / math.Sqrt(float64(2*layers)) }
