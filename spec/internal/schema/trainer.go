package schema

import "github.com/zclconf/go-cty/cty"

// Trainer declares a trainer of the user's own.
var Trainer = &Block{
	Name: "trainer", Labelled: true, Root: "trainer", Reads: JobScope,
	Doc: "A command of your own that trains, used as `trainer = trainer.NAME`. It can read the run's settings as `job.*`.",
	Attrs: []*Attr{
		{
			Name: "command", Type: Arguments, Required: true,
			Doc: "The program and its arguments. No shell reads them.",
		},
		{Name: "dir", Type: String, DefaultDoc: "the directory of this file", Doc: "Where the command runs, relative to this file."},
		{Name: "env", Type: StringMap, Doc: "Variables to add to its environment."},
		{Name: "observe", Type: Bool, Default: false, Doc: "Take the results from watching the PyTorch script that the command runs."},
		{Name: "epochs", Type: Int, Range: between(1, 1000), Doc: "Carry a watched script through [so many epochs](life.md), each cut to a few batches."},
		{Name: "resume", Type: Strings, Doc: "Then [start it again](life.md#resuming) with these further arguments, in which `{checkpoint}` is the one that it wrote."},
		{Name: "keep_writes", Type: Strings, Doc: "Files and folders, relative to `dir`, in which a watched script's writes are real."},
		{Name: "hang_timeout", Type: Duration, DefaultDoc: "a minute", Doc: "How long a watched script may neither compute nor write, once it has taken a step."},
		{Name: "concurrent", Type: Bool, Default: false, Doc: "Let it run beside other cases under `--jobs`."},
	},
	Blocks: []*Block{Metrics},
}

// Metrics says where a trainer logs.
var Metrics = &Block{
	Name: "metrics", Repeats: true,
	Doc: "One place where the trainer logs. A trainer needs at least one, unless it is watched.",
	Attrs: []*Attr{
		{
			Name: "format", Type: String, Required: true, Doc: "How the log is written.",
			Enum: []string{"tensorboard", "trainer_state", "json", "jsonl", "csv", "regex"},
		},
		{
			Name: "path", Type: String, Doc: "The log file; for tensorboard and trainer_state, also a directory to search.",
			DefaultDoc: "`job.output_dir` for those two, the trainer's output for regex, and else required",
		},
		{Name: "pattern", Type: Pattern, Formats: []string{"regex"}, Doc: "Its named groups, as in `(?P<loss>\\S+)`, are the tags."},
		{
			Name: "keys", Type: StringMap, Enum: []string{"loss", "grad_norm", "learning_rate", "eval_loss", "supervised_tokens", "step"},
			Doc: "The trainer's own tag for a result, as in `{ loss = \"train/nll\" }`.",
		},
	},
}

// Placeholder is a part of job.* that the runtime fills in once the run starts.
type Placeholder struct {
	Name, Doc string
	// Needs lists the settings that a run must state to use it, and Carries those that reach the trainer through it.
	Needs, Carries []string
}

// Text stands for the value in a job. No argument or path can hold a NUL, so nothing else is ever expanded.
func (p Placeholder) Text() string { return "\x00" + p.Name + "\x00" }

// Placeholders lists them all.
var Placeholders = []Placeholder{
	{Name: "output_dir", Doc: "The run's own, empty directory."},
	{Name: "port", Doc: "A free TCP port."},
	{Name: "file", Doc: "A file that holds the whole job as JSON.", Carries: Run.Names()},
	{Name: "model_dir", Doc: "The initial weights, as a Hugging Face model.", Needs: []string{"model"}, Carries: []string{"model", "seed"}},
	{Name: "adapter_dir", Doc: "The initial LoRA adapter.", Needs: []string{"model", "lora"}, Carries: []string{"lora"}},
	{Name: "dataset_path", Doc: "The dataset's rows, as a file.", Needs: []string{"dataset"}, Carries: []string{"dataset"}},
	{
		Name: "batches_file", Doc: "The token batches that the built-in trainer would train on.", Needs: []string{"model", "dataset"},
		Carries: append([]string{"model", "dataset", "eval_dataset", "val_set_size", "seed", "shuffle"}, (&Block{Attrs: batchSettings}).Names()...),
	},
}

// JobExtras are the fields of job.* that are not a run's settings, and Job all of its fields.
var (
	JobExtras = jobExtras()
	Job       = append(settingFields(Run), JobExtras...)
)

func jobExtras() []Field {
	fields := []Field{{Name: "world_size", Type: cty.Number, Doc: "`parallel.data` × `parallel.sequence`."}}
	for _, p := range Placeholders {
		fields = append(fields, Field{Name: p.Name, Type: cty.String, Doc: p.Doc})
	}
	return fields
}

func settingFields(block *Block) []Field {
	var fields []Field
	for _, attr := range block.Attrs {
		field := Field{Name: attr.Name, Type: cty.DynamicPseudoType, Doc: attr.Doc}
		if input := attr.Input(); input != nil {
			field.Type, field.Fields = cty.NilType, settingFields(input)
		} else if attr.Targets != nil || attr == enabled {
			continue
		}
		fields = append(fields, field)
	}
	for _, nested := range block.Blocks {
		fields = append(fields, Field{Name: nested.Name, Doc: nested.Doc, Fields: settingFields(nested)})
	}
	return fields
}

// Input is the model or dataset block that the attribute refers to, or nil.
func (a *Attr) Input() *Block {
	for _, input := range []*Block{Model, Dataset} {
		if len(a.Targets) == 1 && a.Targets[0] == input.Name {
			return input
		}
	}
	return nil
}
