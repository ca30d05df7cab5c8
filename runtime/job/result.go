package job

// Result is what a run measured. Its floats may be NaN or infinite.
type Result struct {
	// One entry for each optimiser step. A step with no supervised token has a NaN loss.
	Loss             []float64
	GradNorm         []float64 // before clipping; not finite on a step that fp16 loss scaling skipped
	LearningRate     []float64
	SupervisedTokens []int
	// Curves holds the results that only some jobs have, under the names below.
	Curves map[string][]float64

	// One entry for each evaluation, with the step that it followed.
	EvalLoss  []float64
	EvalSteps []int

	TokensPerSecond     float64
	PeakMemoryBytes     int64
	StateBytesPerRank   int64
	TrainableParameters int64

	OutputDir   string
	ExportDir   string
	Checkpoints map[int]string
	Data        DataSummary
	// Objective is that of a watched script.
	Objective ObjectiveSummary
	Probes    map[string]ProbeResult

	// Audit is nil unless the trainer was observed.
	Audit *Audit

	// Launch is nil for the built-in trainer.
	Launch *Launch
	// Metrics holds all that an external trainer logged, by its own tags.
	Metrics map[string][]float64
	// MetricSteps has the step of each value of a tag, unless those are 1, 2, 3 and so on.
	MetricSteps map[string][]int
	// LossSteps is the step of each entry of Loss, if an external trainer did not log steps 1, 2, 3 and so on.
	LossSteps []int
	// ResultSteps does the same for "grad_norm", "learning_rate" and "supervised_tokens", where theirs are not those of Loss.
	ResultSteps map[string][]int
	// LastStep is the highest step that an external trainer was seen to take, if that is after its last loss.
	LastStep int
	// CountsFromZero is set if the trainer numbers its steps from 0. All of them here count from 1.
	CountsFromZero bool
	// Resumption is nil unless an external trainer was given a checkpoint, and may log only the steps after it.
	Resumption *Resumption
	// MissingSteps says how an external trainer's log falls short of the steps that it should have.
	MissingSteps string
	// Unmeasured lists the results that an external trainer did not give, by their names in the
	// language, as in "loss" and "data.rows". Their fields are zero, and must not be read as measurements.
	Unmeasured []string
	// TokenDifference says where Python's token ids or masks first differ from ours, with TokenizeInPython.
	TokenDifference string
	// MissingFiles are the job's ExpectFiles that matched nothing.
	MissingFiles []string

	// Precision is the one that was used: never "auto".
	Precision string
	// WeightsUnmoved is set when steps were taken and no weight changed.
	WeightsUnmoved bool
	// WeightsUnseen is set for a trainer whose weights trainspec cannot look at.
	WeightsUnseen bool
	// NonfiniteWeights names the trained weights that end up NaN or infinite, if any does.
	NonfiniteWeights string
	// SkippedSteps are those at which fp16's loss scaling made no update, where that is known.
	SkippedSteps []int
	// WatchdogStep is the step at which the watchdog stopped the run, or 0.
	WatchdogStep int
	// Mutated is set when an injected fault had something to act on in this run.
	Mutated bool
	// Notes tell of fallbacks and of rows left out. Reports show them even for a pass.
	Notes []string
}

// The names of Result.Curves.
const (
	RewardMargin   = "reward_margin"
	RewardAccuracy = "reward_accuracy"
	ChosenReward   = "chosen_reward"
	RejectedReward = "rejected_reward"
	BalancingLoss  = "balancing_loss"
)

// Resumption is what shows of how a trainer went on from a checkpoint.
type Resumption struct {
	// Unnumbered is set if the steps that it took have no known numbers, and so count from 1.
	Unnumbered bool
	// Restarted gives the evidence that it started again, if there is any.
	Restarted string
}

// Event tells of a run's progress.
type Event struct {
	Phase  Phase
	Detail string // such as the file being downloaded
	// Done of Total counts bytes while downloading and steps while training. A Total of 0 is unknown.
	Done, Total int64
	Loss        float64 // of step Done, while training
}

// Phase is what a run is busy with.
type Phase string

// The phases of a run.
const (
	Installing  Phase = "installing"
	Downloading Phase = "downloading"
	Loading     Phase = "loading"
	Compiling   Phase = "compiling"
	Training    Phase = "training"
	Evaluating  Phase = "evaluating"
	Saving      Phase = "saving"
	Waiting     Phase = "waiting"
)

// Device describes where native jobs run.
type Device struct {
	Kind  string `json:"kind"` // "cpu" or "cuda"
	Name  string `json:"name"`
	Count int    `json:"count"`
}

// ObjectiveSummary says what a script was recognised to train.
type ObjectiveSummary struct {
	Name          string  `json:"name"`
	GroupSize     int     `json:"group_size"`
	NoSignalShare float64 `json:"no_signal_share"`
	SamplerGap    float64 `json:"sampler_gap"`
}
