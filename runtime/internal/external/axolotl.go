package external

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/native/optim"
	"github.com/trainspec/trainspec/runtime/job"
)

// axolotl launches `axolotl train` on our initial weights, and on our samples in our order.
func (r *run) axolotl(ctx context.Context) (l launch, err error) {
	if _, err := pythonWith(ctx, packagesFor(r.job, "axolotl")...); err != nil {
		return l, err
	}
	path, err := r.writeAxolotlConfig(ctx)
	if err != nil {
		return l, err
	}
	l.Args, l.Dir = []string{"axolotl", "train", path, "--launcher", "python"}, r.job.OutputDir
	if r.job.Layout().Data > 1 {
		options, err := r.torchrunOptions(ctx)
		if err != nil {
			return l, err
		}
		l.Args = append([]string{"axolotl", "train", path, "--launcher", "torchrun", "--"}, options...)
	}
	l.Env = map[string]string{"AXOLOTL_DO_NOT_TRACK": "1"}
	l.sources = []job.MetricSource{{Format: "tensorboard", Path: filepath.Join(r.job.OutputDir, "runs")}}
	l.complete = r.dropForcedEvaluation
	r.noteAxolotlsWays()
	return l, nil
}

func (r *run) writeAxolotlConfig(ctx context.Context) (string, error) {
	model, adapter, err := r.initialWeights(ctx)
	if err := cmp.Or(err, checkResumable(r.job)); err != nil {
		return "", err
	}
	plan := r.inputs.Plan
	switch {
	case r.inputs.Tokenizer == nil:
		return "", errors.New(`axolotl needs a tokenizer; set the model's tokenizer`)
	case r.job.Layout().Data > 1 && !UsesGPU(r.device):
		return "", errors.New("axolotl cannot honour parallel.data without GPUs")
	case optim.WarmupSteps(r.job, plan.TotalSteps()) == 1:
		return "", errors.New("axolotl cannot honour a warmup of 1 step, which it makes 2")
	}
	config := axolotlSettings(r.job, plan.TotalSteps())
	config["base_model"], config["dataset_prepared_path"] = model, r.inputPath("prepared")
	config["special_tokens"] = map[string]string{"pad_token": r.inputs.Tokenizer.Decode([]int32{r.inputs.Tokenizer.PadID()})}
	if adapter != "" {
		config["lora_model_dir"] = adapter
		if !UsesGPU(r.device) {
			config["lora_mlp_kernel"] = false // unless told of one, it turns on all its LoRA kernels, which need CUDA
		}
	}
	if err := r.addAxolotlData(ctx, config); err != nil {
		return "", err
	}
	return r.writeInput("axolotl.yaml", func(w io.Writer) error { return yaml.NewEncoder(w).Encode(config) })
}

// axolotlSettings states every setting in which axolotl's default is not ours.
func axolotlSettings(j *job.Job, totalSteps int) map[string]any {
	config := sharedSettings(j, totalSteps)
	maps.Copy(config, map[string]any{
		"micro_batch_size": j.MicroBatchSize, "optimizer": optimizers[j.Optimizer], "lr_scheduler": schedulers[j.LRScheduler],
		"sequence_len": j.SequenceLen, "sample_packing": j.SamplePacking, "pad_to_sequence_len": j.PadToSequenceLen,
		"attn_implementation": attentionKernels[j.Attention], "use_tensorboard": true,
		"bf16": map[string]any{"fp32": false, "bf16": true, "auto": "auto"}[j.Precision], "fp16": false, "tf32": false,
		// The file already holds every step's samples, in order.
		"num_epochs": 1, "curriculum_sampling": true, "shuffle_merged_datasets": false, "dataset_num_proc": 1,
	})
	if j.SamplePacking {
		config["multipack_real_batches"], config["sample_packing_sequentially"], config["eval_sample_packing"] = true, true, false
	}
	if j.SaveSteps > 0 {
		config["save_steps"], config["save_total_limit"] = j.SaveSteps, totalSteps
	} else {
		config["save_strategy"] = "no"
	}
	if j.ResumeFrom != "" {
		config["resume_from_checkpoint"] = j.ResumeFrom
	}
	if j.LoRA != nil {
		maps.Copy(config, axolotlLoRA(j.LoRA))
	}
	return config
}

func axolotlLoRA(lora *job.LoRA) map[string]any {
	config := map[string]any{"adapter": "lora", "lora_r": lora.R, "lora_alpha": lora.Alpha, "lora_dropout": lora.Dropout}
	if len(lora.TargetModules) > 0 {
		config["lora_target_modules"] = lora.TargetModules
	} else {
		config["lora_target_linear"] = true
	}
	if len(lora.ModulesToSave) > 0 {
		config["lora_modules_to_save"] = lora.ModulesToSave
	}
	if lora.Quantize != "" {
		config["adapter"], config["load_in_4bit"] = "qlora", true
	}
	return config
}

// addAxolotlData writes our samples as datasets that are already tokenised.
func (r *run) addAxolotlData(ctx context.Context, config map[string]any) error {
	plan := r.inputs.Plan
	path, err := r.writeSteps(ctx, "samples.jsonl", func(encoder *json.Encoder, step int) error {
		return encodeSamples(encoder, plan.Step(step))
	})
	config["datasets"] = tokenisedDataset(path)
	if err != nil || len(plan.Eval) == 0 {
		return err
	}
	path, err = r.writeInput("eval_samples.jsonl", func(w io.Writer) error { return encodeSamples(json.NewEncoder(w), plan.Eval) })
	config["test_datasets"], config["eval_steps"] = tokenisedDataset(path), cmp.Or(r.job.EvalSteps, plan.TotalSteps())
	return err
}

func tokenisedDataset(path string) []map[string]string {
	return []map[string]string{{"path": path, "ds_type": "json", "type": "", "split": "train"}}
}

func encodeSamples(encoder *json.Encoder, rows []data.Row) error {
	for _, sample := range slices.Concat(rows...) {
		mask := slices.Repeat([]int32{1}, len(sample.IDs))
		if err := encoder.Encode(map[string][]int32{"input_ids": sample.IDs, "labels": sample.Labels, "attention_mask": mask}); err != nil {
			return err
		}
	}
	return nil
}

// noteAxolotlsWays tells where axolotl, by its design, computes something else than the native trainer.
func (r *run) noteAxolotlsWays() {
	j, plan := r.job, r.inputs.Plan
	if j.SamplePacking {
		r.note("axolotl makes its own packs, so its steps hold other samples than the built-in trainer's")
	} else if len(plan.Train)%j.RowsPerStep() != 0 && plan.TotalSteps() > plan.StepsPerEpoch() {
		r.note("axolotl fills step %d, the short one that ends an epoch, with rows of the next epoch", plan.StepsPerEpoch())
	}
	if j.Layout().Data > 1 {
		r.note("axolotl averages the ranks' mean losses, not their tokens")
	}
	if len(plan.Eval) > 0 {
		r.note("axolotl's eval_loss weighs batches by their rows, not their tokens")
	}
	if j.Precision != "fp32" && j.WeightsPrecision == "fp32" {
		r.note("axolotl keeps no fp32 copy of the weights when it computes in bf16")
	}
}

// dropForcedEvaluation leaves out the one that axolotl always makes before the first step, unless the job asks for it.
func (r *run) dropForcedEvaluation(result *job.Result) error {
	if !r.job.EvalOnStart && len(result.EvalSteps) > 0 && result.EvalSteps[0] == 0 {
		result.EvalLoss, result.EvalSteps = result.EvalLoss[1:], result.EvalSteps[1:]
	}
	return nil
}
