package job

// Observation says how a script is watched. A job has one if its trainer has Observe.
type Observation struct {
	// Stop has trainspec stop the script after MaxSteps, which its command is not given.
	Stop bool `json:"stop"`
	// Declared names the settings that the run states or passes on. The script is held to those, and to no default.
	Declared []string `json:"declared"`
}

// Audit is what the rules made of a watched script.
type Audit struct {
	// Seen describes the model, the optimiser and the batches, a line for each. After the first Brief lines come details.
	Seen  []string
	Brief int
	// Blind says why the audit saw too little to pass, or is empty.
	Blind string
	// Unrecorded says why the record that was asked for was not written, or is empty.
	Unrecorded string
	Findings   []Finding
	// Held names the rules that were checked and found nothing.
	Held      []string
	Unchecked []Unchecked
	// Replay is nil unless the built-in trainer repeated one of the script's steps.
	Replay   *TensorComparison
	Timeline []ScriptPhase
	// Batch is nil unless the script trains on tokens.
	Batch *WeighedBatch
}

// WeighedBatch is the start of one micro-batch.
type WeighedBatch struct {
	Step int
	Rows []WeighedRow
	// IsCut is set if rows or tokens are left out.
	IsCut bool
}

// WeighedRow keeps its text in one piece, so that a secret in it can be found.
type WeighedRow struct {
	Text   string
	Tokens []WeighedToken
}

// WeighedToken is the next Bytes of its row's text.
type WeighedToken struct {
	Bytes int
	// Weight is that of the loss on predicting it, and NaN for a token that is trained with a weight that does not show.
	Weight    float64
	IsPadding bool
}

// ScriptPhase is a stretch of a watched script in which it does one kind of thing.
type ScriptPhase struct {
	// Kind is "train", "evaluate", "sample", "save" or "load".
	Kind string `json:"kind"`
	// AfterStep counts the steps before it, and Steps those within it.
	AfterStep int `json:"after_step"`
	Steps     int `json:"steps"`
	// Calls counts the calls of each model, by its name.
	Calls map[string]int `json:"calls,omitempty"`
}

// Severity says how sure a finding is to be a bug.
type Severity string

// Only an error fails an audit.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// Finding is one thing that a rule found.
type Finding struct {
	Rule     string
	Severity Severity
	Summary  string
	Detail   string
	// At is nil where no line of the script is known.
	At *SourceLine
	// Under, if it is set, is the script's line that starts a library's training loop, within which At lies.
	Under *SourceLine
	Subjects
}

// Subjects are what a finding is about, in full, where its text may name only the first few.
type Subjects struct {
	Tensors []string `json:"tensors,omitempty"`
	Modules []string `json:"modules,omitempty"`
	// Ranks is empty for a script of one rank.
	Ranks []int `json:"ranks,omitempty"`
	Steps []int `json:"steps,omitempty"`
	// Fault names the known bug that gives the script's numbers, if one does.
	Fault string `json:"fault,omitempty"`
}

// SourceLine is a line of a script.
type SourceLine struct {
	File string `json:"file"`
	Line int    `json:"line"`
	Text string `json:"text"`
}

// Unchecked is a rule that does not apply, or that had no evidence to go on.
type Unchecked struct {
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
	// DoesNotApply is set if the script has nothing that the rule is about, such as a second rank.
	DoesNotApply bool `json:"does_not_apply,omitempty"`
}
