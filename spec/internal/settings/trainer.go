package settings

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// The kinds of trainer, as the job names them.
const (
	Native       = "native"
	Transformers = "transformers"
	Axolotl      = "axolotl"
	Command      = "command"
)

// TrainerOf gives the kind of a run's trainer.
func TrainerOf(r *Reader) string {
	if Get[*syntax.Block](r, "trainer") != nil {
		return Command
	}
	return r.Text("trainer")
}

// RunsAlone holds for a trainer whose use of memory, files and ports trainspec cannot foresee.
func RunsAlone(run *Values) bool {
	if trainer := run.Nested["trainer"]; trainer != nil {
		return !trainer.Read().Bool("concurrent")
	}
	kind := TrainerOf(run.Read())
	return kind != Native && kind != Transformers
}

var trainerRules = []rule{
	notEmpty("command"), needsMetrics, placeholdersIntact("command"), placeholdersIntact("env"),
	placeholdersIntact("keep_writes"), needsObserve("keep_writes"), needsObserve("hang_timeout"), needsObserve("epochs"), needsObserve("resume"),
}

var metricsRules = []rule{logIsLocated, placeholdersIntact("path")}

func needsMetrics(r *Reader) *conflict {
	if r.values.Partial || len(r.values.Repeated) > 0 || r.Bool("observe") {
		return nil
	}
	return refuse("Missing metrics", "A trainer needs a metrics block, which says where it logs its loss, or observe = true.")
}

func needsObserve(name string) rule {
	return func(r *Reader) *conflict {
		if r.Has(name) && !r.Bool("observe") {
			return refuse("The trainer is not observed", "%s goes with observe = true.", name).at(name)
		}
		return nil
	}
}

func logIsLocated(r *Reader) *conflict {
	switch format, pattern := r.Text("format"), Get[*regexp.Regexp](r, "pattern"); {
	case slices.Contains([]string{"json", "jsonl", "csv"}, format) && !r.Has("path"):
		return refuse("Missing path", `The format %q needs the log's path, such as "${job.output_dir}/log.%[1]s".`, format).at("format")
	case format == "regex" && (pattern == nil || strings.Join(pattern.SubexpNames(), "") == ""):
		return refuse("Missing named group", `The format "regex" needs a pattern with a named group, such as "loss=(?P<loss>\\S+)".`).at("pattern", "format")
	}
	return nil
}

// texts lists the strings that a value holds.
func texts(value any) []string {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []string:
		return value
	case map[string]string:
		return slices.Collect(maps.Values(value))
	}
	return nil
}

func placeholdersIntact(name string) rule {
	return func(r *Reader) *conflict {
		for _, text := range texts(r.Value(name)) {
			for _, p := range schema.Placeholders {
				text = strings.ReplaceAll(text, p.Text(), "")
			}
			if strings.Contains(text, "\x00") || strings.Contains(text, `\u0000`) {
				return refuse("A late value was changed", "job.output_dir, job.port and the job's files are known only once the run starts, "+
					"so they can only be joined into a string. Have the trainer read job.file instead.").at(name)
			}
		}
		return nil
	}
}

// usesPlaceholder reports whether an evaluated trainer block holds it.
func usesPlaceholder(trainer *Values, p schema.Placeholder) bool {
	for setting := range trainer.All() {
		if slices.ContainsFunc(texts(setting.Value), func(text string) bool { return strings.Contains(text, p.Text()) }) {
			return true
		}
	}
	return false
}

func placeholdersHaveInputs(r *Reader) *conflict {
	trainer := r.values.Nested["trainer"]
	for _, p := range schema.Placeholders {
		for _, needed := range p.Needs {
			if trainer != nil && usesPlaceholder(trainer, p) && !r.Has(needed) {
				return refuse("Missing "+needed, "%s reads job.%s, so the run needs %q.", trainer.Block.Address(), p.Name, needed).at("trainer")
			}
		}
	}
	return nil
}

// ownSettings are honoured by trainspec itself, whoever trains.
var ownSettings = []string{"extends", "trainer", "watchdog", "expect_files", "repeat"}

// Unpassed lists what a run states that its trainer block never hands to the command.
func (v *Values) Unpassed() []string {
	trainer := v.Nested["trainer"]
	if trainer == nil || !v.Whole() {
		return nil
	}
	passed := slices.Concat(ownSettings, passedOn(trainer))
	if IsObserved(v.Read()) {
		passed = slices.Concat(passed, []string{"max_steps"}, scheduleSettings)
		if v.Read().Has("dataset") { // the audit holds the script's samples to it
			passed = append(passed, "dataset", "model", "train_on_inputs")
		}
	}
	return slices.DeleteFunc(schema.Run.Names(), func(name string) bool { return !v.Read().Has(name) || slices.Contains(passed, name) })
}

// jobFieldsRead lists the fields of job that a trainer block reads, with "" for job as a whole.
func jobFieldsRead(trainer *Values) (fields []string) {
	for attr := range trainer.Block.AllAttrs() {
		for _, ref := range attr.Refs {
			if ref.Root() == "job" {
				fields = append(fields, ref.Name())
			}
		}
	}
	return fields
}

// passedOn lists the settings that reach a trainer block's command.
func passedOn(trainer *Values) []string {
	return lists.FlatMap(jobFieldsRead(trainer), carriedBy)
}

func givesMaxSteps(r *Reader) bool {
	return slices.Contains(passedOn(r.values.Nested["trainer"]), "max_steps")
}

func carriedBy(field string) []string {
	switch i := slices.IndexFunc(schema.Placeholders, func(p schema.Placeholder) bool { return p.Name == field }); {
	case i >= 0:
		return schema.Placeholders[i].Carries
	case field == "world_size":
		return []string{"parallel"}
	case field == "":
		return schema.Run.Names()
	}
	return []string{field}
}
