package model

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/hub"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/job"
)

// readAdapter takes the trainable weights' first values from a directory that PEFT or an export wrote.
func (m *Model) readAdapter(ctx context.Context, j *job.Job) error {
	dir := j.LoRA.Adapter
	repo, err := hub.OpenModel(ctx, dir, "", func(job.Event) {})
	var values object
	if err == nil {
		err = readJSON(ctx, repo, "adapter_config.json", &values)
	}
	if err != nil {
		return fmt.Errorf("lora.adapter: %w", err)
	}
	file, err := tensor.Open(filepath.Join(dir, AdapterFile))
	if err != nil {
		return fmt.Errorf("lora.adapter: %w", err)
	}
	defer file.Close()

	c := newConfig(values)
	r, alpha, dropout := c.size("r"), required(c, "lora_alpha", 0.0), c.rate("lora_dropout", 0)
	checkAdapterTargets(c, file.Names())
	m.checkAdapterConfig(c)
	switch {
	case c.err() != nil:
		return fmt.Errorf("lora.adapter: %s/adapter_config.json: %w", dir, c.err())
	case r != m.lora.R || alpha != m.lora.Alpha:
		return fmt.Errorf("lora.adapter: %s has r = %d and alpha = %g, so the lora block needs those too", dir, r, alpha)
	case dropout > 0 && m.lora.DropoutUnstated && appliesDropout(j):
		return fmt.Errorf("lora.adapter: %s has lora_dropout = %[2]g; set dropout = %[2]g in the lora block to train as peft would, or dropout = 0 for none", dir, dropout)
	}

	stored := newInventory(dir, m, []*tensor.File{file})
	m.starting = map[*Weight]tensor.Tensor{}
	for _, w := range m.Weights {
		if w.Trainable {
			tensors, err := stored.takeWeight(w, m.names.expert)
			if err != nil {
				return fmt.Errorf("lora.adapter: %w; target_modules and modules_to_save must be the adapter's", err)
			}
			m.starting[w] = tensor.Tensor{Shape: w.Shape, Data: slices.Clone(w.join(tensors).Data)}
		}
	}
	return stored.checkAllTaken("this lora block")
}

func appliesDropout(j *job.Job) bool { return j.DPO == nil && (j.MaxSteps == nil || *j.MaxSteps > 0) }
