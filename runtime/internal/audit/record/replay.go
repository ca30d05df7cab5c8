package record

import (
	"errors"
	"slices"

	"github.com/trainspec/trainspec/runtime/job"
)

const mostReplayedPositions = 1 << 20

// Replay is a step that the script's model took again without dropout, for the built-in trainer to repeat.
type Replay struct {
	At *job.SourceLine `json:"at"`
	// PassNumber is that of the step's first.
	PassNumber int `json:"pass_number"`
	// Precision may also be "tf32".
	Precision string `json:"precision"`
	// AlsoInFP32 is set if a script in half precision or TF32 has taken the step in fp32 too.
	AlsoInFP32 bool `json:"also_in_fp32"`
	// Attention is transformers' name for the kernel.
	Attention string `json:"attention"`
	// Uncompiled is set if the script uses torch.compile, and this step could not.
	Uncompiled bool `json:"uncompiled"`
	// FirstLayers is above 0 if only so many of a large model's layers were run, with its head.
	FirstLayers int `json:"first_layers"`
	// OwnMask is set if the model is given an attention mask that says more than where the padding is.
	OwnMask bool `json:"own_mask"`
	// LastPosition is the highest that the model was given, which some kinds of RoPE depend on. Rows may stop before it.
	LastPosition int         `json:"last_position"`
	LoRA         *LoRA       `json:"lora"`
	Rows         []ReplayRow `json:"rows"`
}

// LoRA is the model's adapter, as its config declares it.
type LoRA struct {
	R             int      `json:"r"`
	Alpha         float64  `json:"alpha"`
	TargetModules []string `json:"target_modules"`
	ModulesToSave []string `json:"modules_to_save"`
}

// ReplayRow has one entry of each list for each token. It has no padding, and some target.
type ReplayRow struct {
	IDs       []int32 `json:"ids"`
	Positions []int32 `json:"positions"`
	// Samples numbers those of a pack.
	Samples []int32 `json:"samples"`
	Targets []int32 `json:"targets"`
	Weights Floats  `json:"weights"`
}

func (r *Replay) addTo(p *Process) error {
	malformed := func(row ReplayRow) bool {
		n := len(row.IDs)
		return n == 0 || len(row.Positions) != n || len(row.Samples) != n || len(row.Targets) != n || len(row.Weights) != n ||
			slices.Min(row.IDs) < 0 || slices.Max(row.Targets) < 0 || int(slices.Max(row.Positions)) > r.LastPosition
	}
	if !within(r.PassNumber, p.Passes) || len(r.Rows) == 0 || slices.ContainsFunc(r.Rows, malformed) {
		return errors.New("a step to replay is malformed")
	}
	if r.LastPosition >= mostReplayedPositions || slices.ContainsFunc(r.Rows, func(row ReplayRow) bool { return slices.Min(row.Positions) < 0 }) {
		p.Gaps[OfReplay] = "the position ids are negative, or over a million"
	} else {
		p.Replay = r
	}
	return nil
}
