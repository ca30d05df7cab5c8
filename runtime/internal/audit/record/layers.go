package record

import "github.com/trainspec/trainspec/runtime/job"

// LayerReplay compares one of transformers' models, unit by unit, with one that was built afresh from its config.
type LayerReplay struct {
	Model string          `json:"model"`
	At    *job.SourceLine `json:"at"`
	// Precision, Attention and OwnMask are as in Replay.
	Precision string `json:"precision"`
	Attention string `json:"attention"`
	OwnMask   bool   `json:"own_mask"`
	// ThroughHost is set if the model is on a GPU, whose memory the reference could not share.
	ThroughHost bool `json:"through_host"`
	// Tokens is 0 for a model that takes none.
	Tokens int `json:"tokens"`
	// Unchecked says why the comparison ended early, if it did.
	Unchecked string         `json:"unchecked"`
	Units     []ReplayedUnit `json:"units"`
	Buffers   []OtherBuffer  `json:"buffers"`
	// Patches are the functions of the model's file that have been replaced.
	Patches []OtherSetting `json:"patches"`
	// WithOwnBuffers repeats Units with the script's Buffers in the reference, if those may explain a difference.
	WithOwnBuffers *[]ReplayedUnit `json:"with_own_buffers"`
}

// ReplayedUnit is a layer, or a module outside the layers. The one without a name has the model's outputs.
type ReplayedUnit struct {
	Name      string `json:"name"`
	IsLayer   bool   `json:"is_layer"`
	Unchecked string `json:"unchecked"`
	// Distances go forward through the unit, and then back.
	Distances []Distance     `json:"distances"`
	Settings  []OtherSetting `json:"settings"`
}

// These are the kinds of Distance. The inner ones are of a module within the unit.
const (
	UnitInput      = "input"
	InnerInput     = "inner_input"
	InnerOutput    = "inner_output"
	UnitOutput     = "output"
	WeightGradient = "gradient"
	InputGradient  = "input_gradient"
)

// Distance is how far a tensor is from the reference's, and Floor how far rounding alone moves it. Both are relative.
type Distance struct {
	Kind     string `json:"kind"`
	Name     string `json:"name"`
	Distance Number `json:"distance"`
	Floor    Number `json:"floor"`
}

// OtherBuffer is one that is not what the config gives.
type OtherBuffer struct {
	Name string `json:"name"`
	// IsRounded is set if it has only been cast to half precision.
	IsRounded bool `json:"is_rounded"`
}

// OtherSetting is an attribute of a module, its "forward" or its "hook", as the script has it and as the reference does.
type OtherSetting struct {
	Module    string `json:"module"`
	Name      string `json:"name"`
	Script    string `json:"script"`
	Reference string `json:"reference"`
}
