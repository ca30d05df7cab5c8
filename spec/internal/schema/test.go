package schema

// The guards that a test's allow can waive.
const (
	NonfiniteLoss      = "nonfinite_loss"
	NoSupervisedTokens = "no_supervised_tokens"
	UnmovedWeights     = "unmoved_weights"
	NoChecks           = "no_checks"
	IdenticalCases     = "identical_cases"
)

// Test declares runs and what must hold of them.
var Test = &Block{
	Name: "test", Labelled: true, Reads: CaseScope,
	Doc: "Runs, and checks on their results. A `matrix` or `sweep` makes several cases of it.",
	Attrs: []*Attr{
		{Name: "description", Type: String, Doc: "What the test shows. Reports carry it."},
		{Name: "tags", Type: Strings, Doc: "Words that `--tag` selects by."},
		{Name: "timeout", Type: Duration, Doc: "How long each case may take, such as `\"90s\"` or `\"5m\"`. A bare number is seconds."},
		{
			Name: "allow", Type: Strings, Doc: "Default guards to waive.",
			Enum: []string{NonfiniteLoss, NoSupervisedTokens, UnmovedWeights, NoChecks, IdenticalCases},
		},
	},
	Blocks: []*Block{
		Skip, Matrix, Sweep, Model, Dataset, Run, Assert, Equivalent, ExpectError,
		{Name: "snapshot", Unbuilt: true},
		{Name: "probe", Unbuilt: true},
	},
}

// Skip leaves cases out, with a reason.
var Skip = &Block{
	Name: "skip", Repeats: true,
	Doc: "Reports a case as skipped, without resolving or running it.",
	Attrs: []*Attr{
		{Name: "condition", Type: Bool, Default: true, Doc: "True for a case to skip."},
		{Name: "reason", Type: String, Doc: "Shown in reports."},
	},
}

var (
	axis    = &Attr{Name: "AXIS", Type: Any, Doc: "A list of values, or a map whose keys name them. It is read as `case.AXIS`."}
	exclude = &Attr{Name: "exclude", Type: Bool, Default: false, Reads: CaseScope, Doc: "True for a case of this block to drop."}
)

// Matrix makes a case of every combination.
var Matrix = &Block{
	Name: "matrix", Repeats: true, Root: "case", Reads: SuiteScope, Free: axis, Attrs: []*Attr{exclude},
	Doc: "Makes a case of every combination of its axes. Several blocks give the union of their cases.",
}

// Sweep varies one axis at a time.
var Sweep = &Block{
	Name: "sweep", Repeats: true, Root: "case", Reads: SuiteScope, Free: axis, Attrs: []*Attr{exclude},
	Doc: "Takes each axis's first value as the base, and varies one axis at a time.",
}

// Assert checks a condition.
var Assert = &Block{
	Name: "assert", Repeats: true, Reads: RunScope,
	Doc: "Fails the case unless a condition holds.",
	Attrs: []*Attr{
		enabled,
		{Name: "condition", Type: Bool, Required: true, Doc: "What must be true. One that depends on a NaN fails."},
		{Name: "error_message", Type: String, Doc: "Shown when the condition is false."},
	},
}

// Equivalent compares two runs.
var Equivalent = &Block{
	Name: "equivalent", Repeats: true, Reads: RunScope,
	Doc: "Fails the case unless two runs give the same numbers, step by step and on average.",
	Attrs: []*Attr{
		enabled,
		{Name: "baseline", Type: Reference, Targets: []string{"run"}, Required: true, Doc: "The run that is trusted."},
		{Name: "candidate", Type: Reference, Targets: []string{"run"}, Required: true, Doc: "The run that is held against it."},
		{
			Name: "metrics", Type: Strings, Default: []string{"loss", "grad_norm"}, Doc: "The results to compare.",
			Enum: []string{"loss", "grad_norm", "learning_rate", "supervised_tokens", "eval_loss", "train_loss"},
		},
		{
			Name: "rtol", Type: Number, Range: nonNegative, Doc: "The relative tolerance of each step.",
			DefaultDoc: "1e-4 for losses and 1e-3 for `grad_norm`; 1e-2 and 1e-1 if either run is in half precision",
		},
		{Name: "atol", Type: Number, DefaultDoc: "1e-6; 1e-12 for `learning_rate`", Range: nonNegative, Doc: "The absolute tolerance."},
		{Name: "drift", Type: Number, DefaultDoc: "half of `rtol`", Range: nonNegative, Doc: "The relative tolerance of the mean signed difference."},
	},
}

// ExpectError turns an error into the test's goal.
var ExpectError = &Block{
	Name: "expect_error",
	Doc:  "Passes only if a run is refused, cannot be carried out, or trips a guard or its watchdog.",
	Attrs: []*Attr{
		enabled,
		{Name: "matches", Type: Pattern, Required: true, Doc: "Must match some part of the error's message."},
	},
}
