package schema

import (
	"slices"
	"strings"
)

// Checks are the blocks of a test that judge results.
var Checks = []*Block{Assert, Equivalent, Snapshot, Probe, Audit}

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

// ComparedResults are those that equivalent can compare. It takes any other name for a logged tag.
var ComparedResults = []string{
	"loss", "grad_norm", "learning_rate", "supervised_tokens", "eval_loss", "train_loss",
	"reward_margin", "reward_accuracy", "chosen_reward", "rejected_reward", "balancing_loss",
}

var (
	defaultMetrics = []string{"loss", "grad_norm"}

	atol = &Attr{Name: "atol", Type: Number, DefaultDoc: "1e-6; 1e-12 for `learning_rate`", Range: nonNegative, Doc: "The absolute tolerance."}
)

func quotedList(names []string) string { return "`\"" + strings.Join(names, "\"`, `\"") + "\"`" }

func runReference(name, doc string) *Attr {
	return &Attr{Name: name, Type: Reference, Targets: []string{"run"}, Required: true, Doc: doc}
}

// Equivalent compares two runs.
var Equivalent = &Block{
	Name: "equivalent", Repeats: true, Reads: RunScope,
	Doc: "Fails the case unless two runs give the same numbers, step by step and on average.",
	Attrs: []*Attr{
		enabled,
		runReference("baseline", "The run that is trusted."),
		runReference("candidate", "The run that is held against it."),
		{Name: "metrics", Type: Strings, Default: defaultMetrics, Doc: "The results to compare, of " + quotedList(ComparedResults) + ", or tags that both trainers log."},
		{
			Name: "rtol", Type: Number, Range: nonNegative, Doc: "The relative tolerance of each step.",
			DefaultDoc: "1e-4 for losses and tags, and 1e-3 for `grad_norm`; 1e-2 and 1e-1 if either run is in half precision",
		},
		atol,
		{Name: "drift", Type: Number, DefaultDoc: "half of `rtol`", Range: nonNegative, Doc: "The relative tolerance of the mean signed difference."},
		{Name: "tensors", Type: Bool, Default: false, Doc: "Also compares each tensor's gradient and update at one step, within a multiple of the noise that is measured for it."},
	},
}

// Snapshot compares a run with a record of it.
var Snapshot = &Block{
	Name: "snapshot", Repeats: true, Reads: RunScope,
	Doc: "Fails the case unless a run gives the numbers that `--update` recorded beside the spec.",
	Attrs: []*Attr{
		enabled,
		runReference("run", "The run to record and compare."),
		{
			Name: "metrics", Type: Strings, Default: defaultMetrics, Doc: "The results to record and compare.",
			Enum: slices.Concat(ComparedResults, []string{"steps", "tokens_per_second", "peak_memory_bytes", "state_bytes_per_rank", "trainable_parameters"}),
		},
		{
			Name: "rtol", Type: Number, Range: nonNegative, Doc: "The relative tolerance of each value.",
			DefaultDoc: "as for `equivalent`; 0.1 for speed and peak memory, and 0 for counts",
		},
		atol,
		{Name: "key", Type: String, Doc: "Keeps one record for each value, as with `key = device.name`."},
		{
			Name: "fail_on", Type: String, Default: "both", Enum: []string{"both", "lower", "higher"},
			Doc: "Which side of the record fails. One side makes a guard on speed or memory.",
		},
	},
}

// Probe examines a trained model.
var Probe = &Block{
	Name: "probe", Labelled: true, Reads: RunScope,
	Labels: []string{"causal", "isolation", "gradients", "frozen", "export"},
	Doc:    "Examines the model of a watched script, or of the built-in trainer, for one kind of bug: `\"causal\"`, `\"isolation\"`, `\"gradients\"`, `\"frozen\"` or `\"export\"`.",
	Attrs:  []*Attr{enabled, runReference("run", "The run to examine.")},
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
