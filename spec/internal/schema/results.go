package schema

import (
	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/internal/lists"
)

// Field is a value that expressions can read but not set. It has either a Type or Fields.
type Field struct {
	Name   string
	Type   cty.Type
	Fields []Field
	Doc    string
}

var numbers = cty.List(cty.Number)

// Results are what run.NAME offers.
var Results = []Field{
	{Name: "loss", Type: numbers, Doc: "For each step, the mean loss over its supervised tokens."},
	{Name: "grad_norm", Type: numbers, Doc: "For each step, the gradient's L2 norm before clipping."},
	{Name: "learning_rate", Type: numbers, Doc: "For each step, the rate that its update used."},
	{Name: "supervised_tokens", Type: numbers, Doc: "For each step, the tokens that had a label, after the shift."},
	{Name: "reward_margin", Type: numbers, Doc: "Under `dpo`, for each step, the mean of chosen less rejected reward."},
	{Name: "reward_accuracy", Type: numbers, Doc: "The share of its pairs whose margin is above 0 by more than rounding."},
	{Name: "chosen_reward", Type: numbers, Doc: "Its chosen answers' mean reward."},
	{Name: "rejected_reward", Type: numbers, Doc: "Its rejected answers' mean reward."},
	{Name: "balancing_loss", Type: numbers, Doc: "For each step, the experts' balancing loss, before its coefficient."},
	{Name: "eval_loss", Type: numbers, Doc: "For each evaluation, the mean loss over all supervised tokens."},
	{Name: "eval_steps", Type: numbers, Doc: "For each evaluation, the step that it followed."},
	{Name: "train_loss", Type: cty.Number, Doc: "The mean of `loss`."},
	{Name: "steps", Type: cty.Number, Doc: "The number of optimiser steps."},
	{Name: "tokens_per_second", Type: cty.Number, Doc: "Training speed, leaving out compiling and padding."},
	{Name: "peak_memory_bytes", Type: cty.Number, Doc: "The run's own peak memory."},
	{Name: "state_bytes_per_rank", Type: cty.Number, Doc: "Weights, gradient accumulators and optimiser state on one rank."},
	{Name: "trainable_parameters", Type: cty.Number, Doc: "The number of parameters that are trained."},
	{Name: "precision", Type: cty.String, Doc: "The precision that was used; never `\"auto\"`."},
	{Name: "output_dir", Type: cty.String, Doc: "The directory that the run wrote to."},
	{Name: "export_dir", Type: cty.String, Doc: "Where `export` wrote; empty without it."},
	{Name: "checkpoints", Type: cty.Map(cty.String), Doc: "The directory of each checkpoint, by step."},
	{Name: "metric", Type: cty.Map(numbers), Doc: "All that an external trainer logged, by its own tags."},
	{Name: "objective", Doc: "What a watched script was [recognised to train](objectives.md).", Fields: []Field{
		{Name: "name", Type: cty.String, Doc: "`\"policy_gradient\"`, `\"preference\"`, `\"reward_model\"`, `\"distillation\"`, `\"cross_entropy\"` or `\"other\"`."},
		{Name: "group_size", Type: cty.Number, Doc: "The rows of a step that are weighed against each other for one prompt."},
		{Name: "no_signal_share", Type: cty.Number, Doc: "The share of a policy gradient's groups whose rewards are all equal."},
		{Name: "sampler_gap", Type: cty.Number, Doc: "How far its sampler is from the policy, in nats per token."},
	}},
	{Name: "data", Doc: "The training rows as the trainer saw them.", Fields: []Field{
		{Name: "rows", Type: cty.Number, Doc: "Samples trained on."},
		{Name: "dropped_rows", Type: cty.Number, Doc: "Rows left out."},
		{Name: "truncated_rows", Type: cty.Number, Doc: "Rows cut to `sequence_len`."},
		{Name: "tokens", Type: cty.Number, Doc: "Tokens in one epoch."},
		{Name: "supervised_tokens", Type: cty.Number, Doc: "Tokens with a label in one epoch."},
		{Name: "packing_efficiency", Type: cty.Number, Doc: "Real tokens ÷ (rows or packs × `sequence_len`)."},
		{Name: "unsupervised_rows", Type: cty.Number, Doc: "Rows with no supervised token."},
		{Name: "unsupervised_eos_rows", Type: cty.Number, Doc: "Rows whose end token is masked or missing."},
		{Name: "supervised_prompt_rows", Type: cty.Number, Doc: "Rows with a label in the prompt; 0 under `train_on_inputs`."},
		{Name: "doubled_bos_rows", Type: cty.Number, Doc: "Rows that start with two begin tokens."},
		{Name: "duplicate_rows", Type: cty.Number, Doc: "Rows that repeat an earlier row's tokens."},
		{Name: "eval_overlap_rows", Type: cty.Number, Doc: "Evaluation rows that are trained on too."},
		{Name: "length_min", Type: cty.Number, Doc: "Tokens in the shortest row."},
		{Name: "length_p50", Type: cty.Number, Doc: "The median length, by nearest rank."},
		{Name: "length_p90", Type: cty.Number, Doc: "The 90th percentile of lengths."},
		{Name: "length_p99", Type: cty.Number, Doc: "The 99th percentile of lengths."},
		{Name: "length_max", Type: cty.Number, Doc: "Tokens in the longest row."},
	}},
}

// Device is what device offers.
var Device = []Field{
	{Name: "kind", Type: cty.String, Doc: "`\"cpu\"` or `\"cuda\"`."},
	{Name: "name", Type: cty.String, Doc: "The name of the processor or card."},
	{Name: "count", Type: cty.Number, Doc: "The number of devices."},
}

// Python is what python offers.
var Python = []Field{
	{Name: "packages", Type: cty.Set(cty.String), Doc: "The installed packages, by their pip names in lower case. It is empty without a Python."},
}

// FindField returns the field of that name, or nil.
func FindField(fields []Field, name string) *Field {
	for i := range fields {
		if fields[i].Name == name {
			return &fields[i]
		}
	}
	return nil
}

// FieldNames lists the names of fields.
func FieldNames(fields []Field) []string {
	return lists.Map(fields, func(field Field) string { return field.Name })
}

// Fill builds a value for each field, asking leaf for those that have a type.
func Fill(fields []Field, leaf func(cty.Type) cty.Value) map[string]cty.Value {
	values := make(map[string]cty.Value, len(fields))
	for _, field := range fields {
		if field.Fields != nil {
			values[field.Name] = cty.ObjectVal(Fill(field.Fields, leaf))
		} else {
			values[field.Name] = leaf(field.Type)
		}
	}
	return values
}
