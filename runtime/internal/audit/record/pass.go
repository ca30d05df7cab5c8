package record

import (
	"cmp"
	"errors"
	"slices"

	"github.com/trainspec/trainspec/runtime/job"
)

// Pass is one backward pass, with the forward pass that it follows.
type Pass struct {
	Event `json:"-"`
	At    *job.SourceLine `json:"at"`
	// Loss is the number that was differentiated, which LossScale, fp16's, has multiplied.
	Loss      *Number `json:"loss"`
	LossScale *Number `json:"loss_scale"`
	// MeanWeight is what multiplies the batch's mean, where the loss is only that.
	MeanWeight *Number `json:"mean_weight"`
	// Labelled is set if the loss is known to be a cross entropy with labels.
	Labelled bool `json:"labelled"`
	// ReachesInputs is set if it also differentiates in the input, as an adversarial attack does.
	ReachesInputs bool `json:"reaches_inputs"`
	// Returned is set for torch.autograd.grad, which gives the script its gradients, and adds to none.
	Returned bool `json:"returned"`
	// ByLibrary is set if an installed package calls backward for the script.
	ByLibrary bool `json:"by_library"`
	// Uncompiled is set if trainspec has had the script's compiled functions run without the compiler.
	Uncompiled bool `json:"uncompiled"`
	// Calls counts the outermost modules that were seen to be called, the first of them at CalledAt.
	Calls    int             `json:"calls"`
	CalledAt *job.SourceLine `json:"called_at"`
	// DTypes are those that the model has been seen to compute in.
	DTypes []string `json:"dtypes"`
	// Reached lists the weights that got a gradient.
	Reached []int `json:"reached"`
	// Chunk is nil outside a pipeline.
	Chunk *Chunk `json:"chunk"`
	// WholeBatch is a digest of the batch before context parallelism split it.
	WholeBatch *int64 `json:"whole_batch"`

	// Rows has a digest of each row that the model was called with.
	Rows []int64 `json:"rows" by:"calls"`
	// HasOneBatch is set if each call so far took the very same memory, and the script has no DataLoader.
	HasOneBatch bool `json:"has_one_batch" by:"calls"`
	// Cancels is set if the loss subtracts some tensor from itself, with neither side detached.
	Cancels bool        `json:"cancels" by:"rollouts"`
	Scored  []ScoredRow `json:"scored" by:"preferences"`
	// Rewards are the values of the script's variables that have that word in their names.
	Rewards [][]Number `json:"rewards" by:"preferences"`
	// NamesReference is set if one such as ref_logps holds a tensor.
	NamesReference bool          `json:"names_reference" by:"preferences"`
	Tokens         []*Tokens     `json:"tokens" by:"tokens"`
	SwitchedOff    []SwitchedOff `json:"switched_off" by:"modes"`
	// Gradients are unpacked from Packed.
	Gradients  []Contribution `json:"-"`
	Packed     Contributions  `json:"gradients" by:"gradients"`
	Randomness `json:"randomness" by:"randomness"`
	// Inputs describes those of its first call.
	Inputs *Inputs `json:"inputs" by:"evaluations"`
	// Indices is a digest of those of the latest batch, if a DataLoader gave that.
	Indices *int64 `json:"indices" by:"epochs"`
}

// UnscaledLoss is the loss without fp16's scale. It is 0 if none was recorded.
func (pass *Pass) UnscaledLoss() float64 { return pass.Loss.Or(0) / pass.LossScale.Or(1) }

func (pass *Pass) addTo(p *Process) error {
	p.Passes, pass.Event = append(p.Passes, pass), p.nextEvent()
	var err error
	pass.Gradients, err = pass.Packed.unpack(p)
	pass.Packed, err = Contributions{}, cmp.Or(err, p.lists(pass.Reached...))
	for _, off := range pass.SwitchedOff {
		err = cmp.Or(err, p.lists(off.Weight))
	}
	for _, tokens := range pass.Tokens {
		err = cmp.Or(err, tokens.check())
	}
	return err
}

// Chunk is one micro-batch in one stage of a pipeline.
type Chunk struct {
	Stage  int  `json:"stage"`
	IsLast bool `json:"is_last"`
	// Round counts the times that the schedule has run.
	Round      int `json:"round"`
	MicroBatch int `json:"micro_batch"`
	// Divisor is what the schedule divides the gradients by, once it has run.
	Divisor int `json:"divisor"`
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
	Padding []int `json:"padding" null:""`
	// Starts are where a packed row's later samples begin, as the argument MarkedBy shows.
	Starts   []int  `json:"starts"`
	MarkedBy string `json:"marked_by"`
	// PositionsRunOn is set if a learned table of positions is read straight through the starts.
	PositionsRunOn bool `json:"positions_run_on"`
	// HasRealInput is set if the model was also given real numbers, such as an image.
	HasRealInput bool `json:"has_real_input"`
	// Temperature divides the logits, as the gradient shows.
	Temperature Number `json:"temperature"`
	// Policy is nil for a plain cross entropy on tokens that no other call had.
	Policy *Policy `json:"policy"`
}

func (t *Tokens) check() error {
	if t.Length < 1 || len(t.IDs) == 0 || len(t.IDs)%t.Length != 0 || len(t.Targets) != len(t.IDs) || len(t.Weights) != len(t.IDs) || len(t.Residuals) != len(t.IDs) {
		return errors.New("a micro-batch's rows are not whole")
	}
	if t.Policy != nil {
		if err := t.Policy.check(len(t.IDs)); err != nil {
			return err
		}
	}
	outside := func(position int) bool { return !within(position, t.IDs) }
	return require(!slices.ContainsFunc(t.Padding, outside) && !slices.ContainsFunc(t.Starts, outside) && slices.IsSorted(t.Starts), "a position lies outside its micro-batch")
}

// LateTokens are those of a compiled pass, which are read once the script has trained.
type LateTokens struct {
	PassNumber int      `json:"pass_number"`
	Tokens     Tokens   `json:"tokens"`
	DTypes     []string `json:"dtypes"`
}

func (late *LateTokens) addTo(p *Process) error {
	if !within(late.PassNumber, p.Passes) {
		return errors.New("tokens belong to no pass")
	}
	pass := p.Passes[late.PassNumber]
	pass.Tokens, pass.DTypes = append(pass.Tokens, &late.Tokens), append(pass.DTypes, late.DTypes...)
	return late.Tokens.check()
}

// SwitchedOff is a module in eval mode, whose Effect is "dropout" or "batch norm".
type SwitchedOff struct {
	Module string `json:"module"`
	Effect string `json:"effect"`
	// Weight is one that gets a gradient, in the smallest module around this one that has any.
	Weight int `json:"weight"`
	// WithParent and WithModel say what else is in eval mode.
	WithParent bool `json:"with_parent"`
	WithModel  bool `json:"with_model"`
	// JustSet is set if eval() was called on it, with no step and no evaluation since.
	JustSet bool            `json:"just_set"`
	At      *job.SourceLine `json:"at"`
}

// Clip is a call of one of PyTorch's functions that clip gradients.
type Clip struct {
	Event   `json:"-"`
	At      *job.SourceLine `json:"at"`
	ByValue bool            `json:"by_value"`
	// OnlyMeasures is set if its limit is infinite.
	OnlyMeasures bool `json:"only_measures"`
	// Found is the norm that the call returns, if it does.
	Found *Number       `json:"found"`
	Norms []ClippedNorm `json:"norms"`
}

func (c *Clip) addTo(p *Process) (err error) {
	p.Clips, c.Event = append(p.Clips, c), p.nextEvent()
	for _, norm := range c.Norms {
		err = cmp.Or(err, p.lists(norm.Weight))
	}
	return err
}

// ClippedNorm is that of one weight's gradient.
type ClippedNorm struct {
	Weight int    `json:"weight"`
	Before Number `json:"before"`
	After  Number `json:"after"`
}
