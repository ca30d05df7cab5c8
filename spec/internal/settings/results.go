package settings

import (
	"regexp"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/spec/internal/schema"
)

var (
	// fromLog are the results that a log can give, with the one that each comes from.
	fromLog = map[string]string{
		"loss": "loss", "train_loss": "loss", "steps": "loss", "grad_norm": "grad_norm", "learning_rate": "learning_rate",
		"supervised_tokens": "supervised_tokens", "eval_loss": "eval_loss", "eval_steps": "eval_loss",
	}
	perStep = []string{"loss", "grad_norm", "learning_rate", "supervised_tokens"}
	// neverGiven are the other results that a trainer cannot give.
	neverGiven = map[string][]string{
		Transformers: {"state_bytes_per_rank"},
		Axolotl:      {"state_bytes_per_rank", "tokens_per_second", "peak_memory_bytes", "export_dir", "trainable_parameters", "precision", "supervised_tokens"},
		Command:      {"state_bytes_per_rank", "tokens_per_second", "peak_memory_bytes", "export_dir"},
	}
	unseenFigures = []string{"dropped_rows", "truncated_rows", "eval_overlap_rows"}
)

// WhyLacking says why a run is sure not to have a result, or with "data" one of its figures. Otherwise it is "".
func WhyLacking(run *Values, result, figure string) string {
	r := run.Read()
	reason := whyLacking(r, result, figure)
	if !r.Sure() {
		return ""
	}
	return reason
}

func whyLacking(r *Reader, result, figure string) string {
	trainer := TrainerOf(r)
	switch {
	case slices.Contains(neverGiven[trainer], result):
		return "its trainer does not give it"
	case strings.Contains(result, "reward") && schema.FindField(schema.Results, result) != nil && (trainer != Native || !r.Has("dpo")):
		return "it takes the built-in trainer and a dpo block"
	case result == "objective" && !IsObserved(r):
		return "it takes a trainer with observe = true"
	case result == "balancing_loss" && (trainer != Native || !r.Has("model.source") && r.Float("model.router_aux_loss_coef") == 0):
		return "it takes the built-in trainer and a model that asks for that loss"
	case result == "data" && figure == "eval_overlap_rows" && !Evaluates(r) && !IsObserved(r),
		fromLog[result] == "eval_loss" && trainer != Command && !Evaluates(r) && !r.Has("resume_from"):
		return "it evaluates nothing, which takes eval_dataset or val_set_size"
	case trainer == Command && r.values.Nested["trainer"] != nil:
		return whyOwnTrainerLacks(r, result, figure)
	case slices.Contains(perStep, result) && r.Value("max_steps") == 0 && !r.Has("resume_from"):
		return "it takes no step"
	}
	return ""
}

func whyOwnTrainerLacks(r *Reader, result, figure string) string {
	trainer, observed := r.values.Nested["trainer"], IsObserved(r)
	switch source := fromLog[result]; {
	case observed && result == "data" && slices.Contains(unseenFigures, figure):
		return "watching a script does not show it"
	case observed && source != "eval_loss":
		return ""
	case result == "trainable_parameters" || result == "precision":
		return "its trainer gives it only with observe = true"
	case result == "data" && !slices.ContainsFunc(jobFieldsRead(trainer), func(field string) bool { return field == "batches_file" || field == "" }):
		return "its trainer gives it only with observe = true, or if it reads job.batches_file"
	case source == "" || trainer.Partial || slices.ContainsFunc(trainer.Repeated, func(metrics *Values) bool { return mayLog(metrics, source) }):
		return ""
	case len(trainer.Repeated) == 0:
		return "it takes a metrics block to read it"
	default:
		return "no pattern of its trainer has a group for " + source
	}
}

// mayLog is false only for a pattern that has no group by the result's name.
func mayLog(metrics *Values, result string) bool {
	r := metrics.Read()
	pattern, names := Get[*regexp.Regexp](r, "pattern"), []string{result}
	if key := Get[map[string]string](r, "keys")[result]; key != "" {
		names = []string{key}
	} else if result == "learning_rate" {
		names = append(names, "lr")
	}
	return pattern == nil || !r.Sure() || slices.ContainsFunc(pattern.SubexpNames(), func(group string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, group) })
	})
}

// ReadsModel reports whether trainspec itself must understand a run's model.
func ReadsModel(r *Reader) bool {
	trainer := r.values.Nested["trainer"]
	return trainer == nil && TrainerOf(r) != Transformers || trainer != nil && slices.ContainsFunc(schema.Placeholders, func(p schema.Placeholder) bool {
		return (p.Name == "model_dir" || p.Name == "adapter_dir") && usesPlaceholder(trainer, p)
	})
}
