// Package job holds the plain structs that cross the runtime's boundary: a Job
// goes in, Events and a Result come out. JSON names are the language's names.
package job

import "encoding/json"

// Job is one training run with every default filled in and every local path absolute.
type Job struct {
	Trainer Trainer `json:"trainer"`
	// Params is a JSON object of the user's own values for their trainer, or empty.
	Params json.RawMessage `json:"params,omitempty"`
	// Observation is nil unless the trainer has Observe.
	Observation *Observation `json:"observation,omitempty"`
	// TokenizeInPython has the Transformers trainer tokenise the rows itself.
	TokenizeInPython bool `json:"tokenize_in_python"`
	// ExpectFiles are patterns, as in path.Match, of files that the run must leave in OutputDir.
	ExpectFiles []string `json:"expect_files"`

	Model       *Model   `json:"model"`
	Dataset     *Dataset `json:"dataset"`
	EvalDataset *Dataset `json:"eval_dataset"`
	ValSetSize  float64  `json:"val_set_size"`
	EvalOnStart bool     `json:"eval_on_start"`

	Seed    int64 `json:"seed"`
	Shuffle bool  `json:"shuffle"`

	SequenceLen      int  `json:"sequence_len"`
	SamplePacking    bool `json:"sample_packing"`
	PadToSequenceLen bool `json:"pad_to_sequence_len"`
	PadToMultipleOf  int  `json:"pad_to_multiple_of"` // 0 is unset
	TrainOnInputs    bool `json:"train_on_inputs"`

	MicroBatchSize            int     `json:"micro_batch_size"`
	GradientAccumulationSteps int     `json:"gradient_accumulation_steps"`
	MaxSteps                  *int    `json:"max_steps"` // nil follows NumEpochs; 0 only evaluates
	NumEpochs                 float64 `json:"num_epochs"`

	Optimizer    string  `json:"optimizer"`
	LearningRate float64 `json:"learning_rate"`
	LRScheduler  string  `json:"lr_scheduler"`
	WarmupSteps  int     `json:"warmup_steps"`
	WarmupRatio  float64 `json:"warmup_ratio"`   // 0 is unset
	LRDecaySteps int     `json:"lr_decay_steps"` // 0 is all steps
	WeightDecay  float64 `json:"weight_decay"`
	AdamBeta1    float64 `json:"adam_beta1"`
	AdamBeta2    float64 `json:"adam_beta2"`
	AdamEpsilon  float64 `json:"adam_epsilon"`
	MaxGradNorm  float64 `json:"max_grad_norm"` // 0 is off

	Precision             string `json:"precision"`
	WeightsPrecision      string `json:"weights_precision"`
	Attention             string `json:"attention"`
	GradientCheckpointing bool   `json:"gradient_checkpointing"`
	Deterministic         bool   `json:"deterministic"`

	EvalSteps     int    `json:"eval_steps"`      // 0 evaluates only at the end
	SaveSteps     int    `json:"save_steps"`      // 0 is unset
	SavesPerEpoch int    `json:"saves_per_epoch"` // 0 is unset
	ResumeFrom    string `json:"resume_from"`
	Export        string `json:"export"`

	// A block that is absent or disabled is nil.
	LoRA     *LoRA     `json:"lora"`
	DPO      *DPO      `json:"dpo,omitempty"`
	Parallel *Parallel `json:"parallel"`
	Watchdog *Watchdog `json:"watchdog"`

	// Probes names the probes to put the trained model through.
	Probes []string `json:"probes,omitempty"`

	// Against is the file of a record to compare an observed run with, and Record one to write. Each may be empty.
	Against string `json:"against,omitempty"`
	Record  string `json:"record,omitempty"`

	// OutputDir is the run's own, empty directory. It is no part of the job's identity.
	OutputDir string `json:"output_dir"`
	// SharedDir holds OutputDir, and those of other hosts' audits if they were given the same. It may be empty.
	SharedDir string `json:"-"`
	// Shares lets other jobs run beside this one. It changes no result but the speed, and is no part of the identity either.
	Shares bool `json:"-"`
	// Earlier holds what the runs before it in its case would have done to files. It is no part of the identity either.
	Earlier FileChanges `json:"-"`
}

// Model is a pretrained model (Source) or a shape to initialise from the seed (Architecture).
type Model struct {
	Source     string `json:"source"` // an absolute directory, or else a Hub id
	Revision   string `json:"revision"`
	Tokenizer  string `json:"tokenizer"` // as Source, or "bytes"; empty is the source's own
	PadToken   string `json:"pad_token"`
	RandomInit bool   `json:"random_init"`

	// The rest applies only without a Source.
	Architecture      string `json:"architecture"`
	Layers            int    `json:"layers"`
	HiddenSize        int    `json:"hidden_size"`
	IntermediateSize  int    `json:"intermediate_size"`
	Heads             int    `json:"heads"`
	KVHeads           int    `json:"kv_heads"`
	VocabSize         int    `json:"vocab_size"` // 0 is the tokenizer's
	TieWordEmbeddings bool   `json:"tie_word_embeddings"`

	// SlidingWindow is 0 for the family's own.
	SlidingWindow int `json:"sliding_window"`

	// These are for the families with experts. A coefficient of 0 asks for no balancing loss.
	NumExperts        int     `json:"num_experts,omitempty"`
	NumExpertsPerTok  int     `json:"num_experts_per_tok,omitempty"`
	RouterAuxLossCoef float64 `json:"router_aux_loss_coef,omitempty"`

	// These are gpt_neox's. AttentionConfig has one entry for each layer.
	PosEmb              string   `json:"pos_emb"`
	AttentionConfig     []string `json:"attention_config"`
	GPTJResidual        bool     `json:"gpt_j_residual"`
	HiddenDropout       float64  `json:"hidden_dropout"`
	UseBiasInAttnLinear bool     `json:"use_bias_in_attn_linear"`
	UseBiasInNorms      bool     `json:"use_bias_in_norms"`
}

// LoRA trains low-rank adapters beside frozen weights.
type LoRA struct {
	R             int      `json:"r"`
	Alpha         float64  `json:"alpha"`
	Dropout       float64  `json:"dropout"`
	TargetModules []string `json:"target_modules"` // empty is every linear layer but the head
	ModulesToSave []string `json:"modules_to_save"`
	Quantize      string   `json:"quantize"`
	// Adapter is the directory of one to start from, or empty.
	Adapter string `json:"adapter,omitempty"`
	// DropoutUnstated is set where there is an Adapter, and Dropout is only the default.
	DropoutUnstated bool `json:"dropout_unstated,omitempty"`
}

// DPO trains on pairs of a chosen and a rejected answer, by direct preference optimisation.
type DPO struct {
	Beta           float64 `json:"beta"`
	Loss           string  `json:"loss"` // "sigmoid" or "ipo"
	LabelSmoothing float64 `json:"label_smoothing"`
	// Reference is the policy that the model is held near. If it is nil, that is the run's initial model.
	Reference *Model `json:"reference"`
}

// Parallel lays a job over Data × Sequence ranks.
type Parallel struct {
	Data      int    `json:"data"`
	ZeroStage int    `json:"zero_stage"`
	Sequence  int    `json:"sequence"`
	Ring      string `json:"ring"`
}

// Watchdog stops a run whose loss is above Threshold for Patience steps in a row.
type Watchdog struct {
	Threshold float64 `json:"threshold"`
	Patience  int     `json:"patience"`
}

// Layout is the job's Parallel block, or one rank where it has none.
func (j *Job) Layout() Parallel {
	if j.Parallel == nil {
		return Parallel{Data: 1, Sequence: 1}
	}
	return *j.Parallel
}

// RowsPerStep is the global batch: the rows that one optimiser step takes.
func (j *Job) RowsPerStep() int {
	return j.MicroBatchSize * j.GradientAccumulationSteps * j.Layout().Data
}

// Ranks is the number of ranks in the layout.
func (p Parallel) Ranks() int { return p.Data * p.Sequence }
