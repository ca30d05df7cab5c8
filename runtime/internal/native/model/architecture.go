// Package model describes decoders: one architecture assembled from parts, the families
// that map their configs and tensor names onto it, their weights, and their exports.
package model

// Architecture is all that the decoder needs to know of a family and its config.
type Architecture struct {
	Vocabulary, Hidden, Intermediate int
	Heads, KVHeads, HeadSize         int

	layers []layerKind
	names  names

	rmsNorm, normBias bool
	gainsFromOne      bool // a norm multiplies by 1 + its weight
	normEpsilon       float64
	activation        string
	parallelResidual  bool
	mlpBias           bool
	experts           experts

	// These are 0 where they do not apply. A soft cap c turns x into c · tanh(x/c).
	embeddingScale, attentionCap, logitCap float64

	qkvBias, outputBias bool
	interleavedQKV      bool // a fused projection holds q, k and v head by head
	transposedLinears   bool // stored as [in, out]

	positions       string // one of the constants below
	maxPositions    int
	rope, localRope rope

	gptq *gptq // nil unless the checkpoint is quantised

	embeddingDropout, residualDropout, attentionDropout float64

	tied      bool
	paddingID int // the embedding row that lookups never train, or -1

	// The spreads of random weights. Projections onto the residual stream have their own.
	initSpread, outputInitSpread float64
}

// The ways in which a model learns where a token stands.
const (
	learnedPositions    = "learned"
	rotaryPositions     = "rotary"
	sinusoidalPositions = "sinusoidal"
	relativePositions   = "rpe"
	alibiPositions      = "alibi"
	noPositions         = "none"
)

// layerKind is what can differ between the layers of a model.
type layerKind struct {
	mixer      string // one of the constants below, or a key of attention.Layouts
	window     int
	scale      float64
	rotation   rotation
	hasExperts bool
}

// rotation says which rotary embedding a layer has, in a model that has any.
type rotation int

const (
	usualRotation rotation = iota
	localRotation
	noRotation
)

const (
	globalAttention = "global"
	flashAttention  = "flash"
	gatedMLP        = "gmlp"
)

// usualHead is what transformers calls a head, once it has loaded it.
const usualHead = "lm_head"

// names are a family's module names. Those from attentionNorm on lie within a layer;
// an empty one is a part that the family lacks.
type names struct {
	base                                      string // the prefix that a checkpoint of the bare decoder omits
	embedding, positionTable, finalNorm, head string
	layer                                     string // followed by its number

	attentionNorm, mlpNorm string
	// These follow a branch.
	attentionOutputNorm, mlpOutputNorm string
	qkv                                []string // three projections, or a fused one
	queryNorm, keyNorm                 string
	output                             string
	mlp                                mlpNames

	router string
	expert mlpNames // with * for the expert's number
}

// mlpNames has either up, with or without gate, or gateAndUp, which holds the two in that order.
type mlpNames struct{ gate, up, gateAndUp, down string }
