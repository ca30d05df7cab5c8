package external

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/trainspec/trainspec/runtime/internal/native/optim"
	"github.com/trainspec/trainspec/runtime/job"
)

// The Trainer's names, which axolotl takes too, by ours.
var (
	optimizers       = map[string]string{"adamw": "adamw_torch", "adamw_8bit": "adamw_8bit", "sgd": "sgd"}
	schedulers       = map[string]string{"linear": "linear", "cosine": "cosine", "constant": "constant_with_warmup"}
	attentionKernels = map[string]string{"auto": "sdpa", "eager": "eager", "flash": "flash_attention_2", "flex": "flex_attention"}
)

// sharedSettings have one name and meaning in TrainingArguments and in axolotl's config.
func sharedSettings(j *job.Job, totalSteps int) map[string]any {
	return map[string]any{
		"output_dir": j.OutputDir, "seed": j.Seed, "logging_steps": 1,
		"max_steps": totalSteps, "gradient_accumulation_steps": j.GradientAccumulationSteps,
		"learning_rate": j.LearningRate, "warmup_steps": optim.WarmupSteps(j, totalSteps),
		"weight_decay": j.WeightDecay, "max_grad_norm": j.MaxGradNorm,
		"adam_beta1": j.AdamBeta1, "adam_beta2": j.AdamBeta2, "adam_epsilon": j.AdamEpsilon,
		"gradient_checkpointing": j.GradientCheckpointing,
	}
}

// packagesFor adds what the job's settings need to a trainer's own packages.
func packagesFor(j *job.Job, packages ...string) []string {
	if j.LoRA != nil {
		packages = append(packages, "peft")
	}
	if j.Optimizer == "adamw_8bit" || j.LoRA != nil && j.LoRA.Quantize != "" {
		packages = append(packages, "bitsandbytes")
	}
	if j.Attention == "flash" {
		packages = append(packages, "flash-attn")
	}
	return packages
}

// initialWeights writes the model, and the adapter if the job has one. For a family that we lack, peft makes that.
func (r *run) initialWeights(ctx context.Context) (model, adapter string, err error) {
	if model, err = r.value(ctx, modelDir); err != nil || r.job.LoRA == nil {
		return model, "", err
	}
	if r.inputs.Model == nil && r.job.Trainer.Name == job.Transformers {
		return model, "", nil
	}
	if r.inputs.Model != nil && r.inputs.Model.AdaptsExperts() {
		return "", "", fmt.Errorf("the trainer %q cannot honour lora on experts or their router; name the attention's layers in target_modules", r.job.Trainer.Name)
	}
	adapter, err = r.value(ctx, adapterDir)
	return model, adapter, err
}

// torchrunOptions start the job's ranks on this machine.
func (r *run) torchrunOptions(ctx context.Context) ([]string, error) {
	number, err := r.value(ctx, port)
	return []string{"--nproc-per-node", strconv.Itoa(r.job.Layout().Data), "--master-addr", "127.0.0.1", "--master-port", number}, err
}

// checkResumable refuses a checkpoint without optimiser state, from which the Trainer would go on in silence.
func checkResumable(j *job.Job) error {
	if j.ResumeFrom == "" {
		return nil
	}
	state := "optimizer.pt"
	if zeroStage(j) > 0 {
		state = "optimizer.bin"
	}
	if _, err := os.Stat(filepath.Join(j.ResumeFrom, state)); err != nil {
		return fmt.Errorf("resume_from: the trainer %q resumes only from its own checkpoints, with a zero_stage if and only if they had one: %w", j.Trainer.Name, err)
	}
	return nil
}

func zeroStage(j *job.Job) int {
	if j.Layout().Data == 1 {
		return 0
	}
	return j.Layout().ZeroStage
}
