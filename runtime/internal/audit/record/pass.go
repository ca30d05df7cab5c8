package record

import "github.com/trainspec/trainspec/runtime/job"

// Pass is one backward pass, with the forward pass that it follows.
type Pass struct {
	Event
	// Loss is the number that was differentiated, which LossScale, fp16's, has multiplied.
	Loss      *Number `json:"loss"`
	LossScale *Number `json:"loss_scale"`
	// MeanWeight is what multiplies the batch's mean, where the loss is only that.
	MeanWeight *Number `json:"mean_weight"`
	// Labelled is set if the loss is known to be a cross entropy with labels.
	Labelled bool `json:"labelled"`
	// ReachesInputs is set if it also differentiates in the input, as an adversarial attack does.
	ReachesInputs bool `json:"reaches_inputs"`
	// Rows has a digest of each row that the model was called with.
	Rows []int64 `json:"rows"`
	// Calls counts the outermost modules that were seen to be called, the first of them at CalledAt.
	Calls    int             `json:"calls"`
	CalledAt *job.SourceLine `json:"called_at"`
	// DTypes are those that the model has been seen to compute in.
	DTypes      []string       `json:"dtypes"`
	Tokens      []*Tokens      `json:"tokens"`
	SwitchedOff []SwitchedOff  `json:"switched_off"`
	Gradients   []Contribution `json:"gradients"`
}

// Contribution is what a pass adds to one weight's gradient. A norm is nil where there is no gradient.
type Contribution struct {
	Weight     int     `json:"weight"`
	Added      Floats  `json:"added"`
	NormBefore *Number `json:"norm_before"`
	NormAfter  *Number `json:"norm_after"`
}

// NoTarget is the target of a position that is not trained.
const NoTarget = -1

// Tokens is a micro-batch: rows of Length positions, end to end. Padding and Starts list positions.
type Tokens struct {
	Length int   `json:"length"`
	IDs    []int `json:"ids"`
	// Targets and Weights are what the gradient shows each position to be trained on, and how hard.
	// A weight is NaN where the model is too sure of its target for that to show.
	Targets []int  `json:"targets"`
	Weights Floats `json:"weights"`
	// Residuals are the share of each gradient that a cross entropy does not explain.
	Residuals Floats `json:"residuals"`
	// ShareOfLoss is the weighted cross entropy over the pass's loss.
	ShareOfLoss *Number `json:"share_of_loss"`
	// Padding is nil if the script gives no attention mask.
	Padding []int `json:"padding"`
	// Starts are where a packed row's later samples begin, as the argument MarkedBy shows.
	Starts   []int  `json:"starts"`
	MarkedBy string `json:"marked_by"`
	// PositionsRunOn is set if a learned table of positions is read straight through the starts.
	PositionsRunOn bool `json:"positions_run_on"`
}

// SwitchedOff is a module in eval mode, whose Effect is "dropout" or "batch norm".
type SwitchedOff struct {
	Module string `json:"module"`
	Effect string `json:"effect"`
	// Weight is one that gets a gradient, in the smallest module around this one that has any.
	Weight int `json:"weight"`
	// WithParent and WithModel say what else is in eval mode.
	WithParent bool            `json:"with_parent"`
	WithModel  bool            `json:"with_model"`
	At         *job.SourceLine `json:"at"`
}

// Clip is a call of one of PyTorch's functions that clip gradients.
type Clip struct {
	Event
	ByValue bool `json:"by_value"`
	Norms   []struct {
		Weight int    `json:"weight"`
		Before Number `json:"before"`
		After  Number `json:"after"`
	} `json:"norms"`
}
