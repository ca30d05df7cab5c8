package record

import "github.com/trainspec/trainspec/runtime/job"

// Experiment is what came of running the script's own code again, up to the backward pass of one line.
type Experiment struct {
	At *job.SourceLine `json:"at"`
	// Failure says why there is no Trace, or why the way to run the step that covers most did not work.
	Failure string `json:"failure"`
	Trace   *Trace `json:"trace"`
}

func (e *Experiment) addTo(p *Process) error {
	p.Experiments = append(p.Experiments, e)
	return require(e.Trace != nil || e.Failure != "", "an experiment has neither a trace nor a reason")
}

// Operation is one on tensors, by PyTorch's name for it.
type Operation struct {
	Name string          `json:"name"`
	At   *job.SourceLine `json:"at"`
}

// Trace holds what reaches the loss. It was made without dropout, and with batch norm's running statistics.
type Trace struct {
	// IsWhole is false if only the model's call could be made again, which gave the loss.
	IsWhole    bool        `json:"is_whole"`
	LossInputs []LossInput `json:"loss_inputs"`
	Broadcasts []Broadcast `json:"broadcasts"`
	// DeadTerms are where terms of the loss lost their gradient.
	DeadTerms []Operation `json:"dead_terms"`
	// PassesStraightThrough is set for a straight-through estimator, as in x + (q - x).detach().
	PassesStraightThrough bool       `json:"passes_straight_through"`
	Contrasts             []Contrast `json:"contrasts"`
	// Noise is a draw from PyTorch's global generators, other than dropout.
	Noise *Operation `json:"noise"`
	// UnseenNoise is a target that is drawn apart from the noise in the model's input.
	UnseenNoise *Operation `json:"unseen_noise"`
	// DrewFrom names generators as Randomness does.
	DrewFrom []string `json:"drew_from"`
	// LookAhead is nil unless a target is a real-valued input, shifted.
	LookAhead *LookAhead `json:"look_ahead"`
	// WentBackward is false if there is no gradient to show Padding.
	WentBackward bool           `json:"went_backward"`
	Padding      []PaddingShare `json:"padding"`
	// Rows is nil if they could not be chosen.
	Rows *ChosenRows `json:"rows"`
	// Slope is empty if it was not measured, as where the script stops a gradient.
	Slope []Trial `json:"slope"`
}

// LossInput is the first argument of a function that expects logits, or logarithms of probabilities.
type LossInput struct {
	Function Operation `json:"function"`
	// Producer is the node of the graph that computed it, such as Softmax.
	Producer string `json:"producer"`
	// LogOfTotal is how far from 0 a typical row's logsumexp over the classes is. It is nil if their axis is not fixed.
	LogOfTotal *Number `json:"log_of_total"`
	// HasPlainTarget is set if the target is said to hold logarithms, and holds no negative number.
	HasPlainTarget bool `json:"has_plain_target"`
	// IsWholeLoss is set if the loss only weighs the result and adds it up, with no normaliser of its own.
	IsWholeLoss bool `json:"is_whole_loss"`
}

// Broadcast gives a square of two tensors that have one value for each row.
type Broadcast struct {
	Operation Operation `json:"operation"`
	Left      []int     `json:"left"`
	Right     []int     `json:"right"`
	Result    []int     `json:"result"`
	// AreBothTrained is set if both have gradients.
	AreBothTrained bool `json:"are_both_trained"`
}

// Contrast is a cross entropy whose classes are rows that were gathered from all ranks.
type Contrast struct {
	Function Operation `json:"function"`
	// Rows counts those of its logits, and GatheredRows those of all ranks.
	Rows         int `json:"rows"`
	GatheredRows int `json:"gathered_rows"`
	// ForeignTargets is the share of this rank's own rows whose target is a row of another rank.
	ForeignTargets Number `json:"foreign_targets"`
	// Cut is a gather that takes trained values, and gives them without a gradient.
	Cut *Operation `json:"cut"`
}

// LookAhead is how far the outputs for a sequence's first half move, when its second half is changed.
type LookAhead struct {
	Axis     int    `json:"axis"`
	Distance Number `json:"distance"`
	// Noise is how far they move when nothing is changed.
	Noise Number     `json:"noise"`
	Moved []Movement `json:"moved"`
}

// PaddingShare is the share of an embedding's gradient that reaches its padding.
type PaddingShare struct {
	Table string          `json:"table"`
	At    *job.SourceLine `json:"at"`
	Share Number          `json:"share"`
	// TakesMask is set if the model has a parameter for one. Shown is the share of the padding that its mask lets through, if it got one.
	TakesMask bool    `json:"takes_mask"`
	Shown     *Number `json:"shown"`
	// Conditions is set if another model takes this one's output at every position, as in text-to-image diffusion.
	Conditions bool `json:"conditions"`
	// Moved has the first module whose output at real tokens changes with the padding.
	Moved []Movement `json:"moved"`
}

// ChosenRows went through the script's own collator.
type ChosenRows struct {
	Count    int  `json:"count"`
	Shuffles bool `json:"shuffles"`
	// Unused lists the fields of the batch that the loss does not depend on.
	Unused []UnusedField `json:"unused"`
	// Outside first takes a tensor that has as many rows as the batch, and does not come from it.
	Outside *Operation `json:"outside"`
	Trials  *RowTrials `json:"trials"`
	// Unchecked says why there are no Trials.
	Unchecked string `json:"unchecked"`
}

// UnusedField is named by the way to it, as in ['labels'].
type UnusedField struct {
	Name   string `json:"name"`
	IsReal bool   `json:"is_real"`
}

// RowTrials has, for each trial, the share of a gradient that is left unexplained. It is nil for one that was not needed, or not possible.
type RowTrials struct {
	IsHalf bool `json:"is_half"`
	// Apart explains the gradient of a short and a long row by those of each alone, which have these Shares in it.
	Apart  *Number  `json:"apart"`
	Shares []Number `json:"shares"`
	// Padded explains that of the short row and two long ones by those of the pair, and of the long one alone.
	// Where only Apart fails, the short row is changed by the long one's length, and not by its content.
	Padded   *Number `json:"padded"`
	Again    *Number `json:"again"`
	Reversed *Number `json:"reversed"`
	// Draws is set if some random draws could not be made the same for all rows.
	Draws bool `json:"draws"`
}
