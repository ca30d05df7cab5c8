package job

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// DefaultHangTimeout is the default of Trainer.HangTimeout.
const DefaultHangTimeout = time.Minute

// The values of Trainer.Name.
const (
	Native       = "native"
	Transformers = "transformers"
	Axolotl      = "axolotl"
	// Command is a trainer of the user's own.
	Command = "command"
)

// Trainer says who carries out the job. Only a Command has more than a Name.
//
// Command, KeepWrites, the values of Env and the paths of Metrics may hold placeholders for what is known only
// once the run starts. A placeholder is a name between two NUL bytes: output_dir, port, file,
// model_dir, adapter_dir, dataset_path or batches_file. No argument, variable or path can hold a NUL,
// so no other text is ever expanded, and a job is the same wherever it runs.
type Trainer struct {
	Name string `json:"name"`
	// Command is a program and its arguments. No shell reads them.
	Command []string `json:"command,omitempty"`
	// Env adds to the environment that trainspec was started in.
	Env map[string]string `json:"env,omitempty"`
	// Dir is the absolute directory that the command runs in, and that relative paths start from.
	Dir     string         `json:"dir,omitempty"`
	Metrics []MetricSource `json:"metrics,omitempty"`
	// GivenMaxSteps is set if the command is told the job's MaxSteps, and so must take that many.
	GivenMaxSteps bool `json:"given_max_steps,omitempty"`
	// Observe takes the results from watching the PyTorch script that the command runs.
	Observe bool `json:"observe,omitempty"`
	// KeepWrites lists the paths at and below which an observed script's writes are real.
	KeepWrites []string `json:"keep_writes,omitempty"`
	// HangTimeout is how long an observed script that has stepped may neither compute nor write. 0 is the default.
	HangTimeout time.Duration `json:"hang_timeout,omitempty"`
	// Epochs, if it is above 0, carries an observed script through so many, each cut down to a few batches.
	Epochs int `json:"epochs,omitempty"`
	// Resume, unless it is nil, has the script started again with these further arguments. {checkpoint} stands for the one that it wrote.
	Resume *[]string `json:"resume,omitempty"`
	// PassStdin gives the command this process's standard input.
	PassStdin bool `json:"-"`
}

// MetricSource is one place where a trainer logs.
type MetricSource struct {
	// Format is "tensorboard", "trainer_state", "json", "jsonl", "csv" or "regex".
	Format string `json:"format"`
	// Path is a file, or for the first two formats a directory to search. If it is empty, those two
	// search the output directory, and "regex" reads the trainer's output.
	Path string `json:"path"`
	// Pattern is the regular expression of "regex". Its named groups are the tags.
	Pattern string `json:"pattern"`
	// Keys gives the tag that stands for "loss", "grad_norm", "learning_rate", "eval_loss",
	// "supervised_tokens" or "step", where that is not a standard one.
	Keys map[string]string `json:"keys"`
}

// ScriptName is what the command runs, without the arguments, which may hold secrets.
func (t Trainer) ScriptName() string {
	name := ""
	for i, word := range t.Command {
		switch {
		case strings.HasPrefix(word, "-"):
		case filepath.Ext(word) == ".py" || filepath.Ext(word) == ".ipynb":
			return filepath.Base(word)
		case i > 0 && (t.Command[i-1] == "-m" || t.Command[i-1] == "--module") && moduleName.MatchString(word):
			if name = word; !slices.Contains(launchers, word) {
				return name
			}
		}
	}
	if name == "" && len(t.Command) > 0 {
		return filepath.Base(t.Command[0])
	}
	return name
}

var (
	moduleName = regexp.MustCompile(`^[A-Za-z_][\w.]*$`)
	// launchers are modules that go on to run a script.
	launchers = []string{"torch.distributed.run", "torch.distributed.launch", "accelerate.commands.launch", "deepspeed.launcher.runner", "jupyter", "nbconvert", "papermill", "IPython", "cProfile", "pdb"}
)
