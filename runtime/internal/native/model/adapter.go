package model

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/hub"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/job"
)

// plainLoRA gives, for PEFT's variants of LoRA, the value that leaves each out.
var plainLoRA = object{
	"peft_type": "LORA", "bias": "none", "use_rslora": false, "use_dora": false, "lora_bias": false,
	"rank_pattern": object{}, "alpha_pattern": object{}, "layer_replication": nil, "alora_invocation_tokens": nil,
}

// readAdapter takes the trainable weights' first values from a directory that PEFT or an export wrote.
func (m *Model) readAdapter(ctx context.Context, dir string) error {
	repo, err := hub.OpenModel(ctx, dir, "", func(job.Event) {})
	var values object
	if err == nil {
		err = readJSON(ctx, repo, "adapter_config.json", &values)
	}
	if err != nil {
		return fmt.Errorf("lora.adapter: %w", err)
	}
	c := newConfig(values)
	for _, key := range slices.Sorted(maps.Keys(plainLoRA)) {
		c.only(key, plainLoRA[key])
	}
	if r, alpha := c.size("r"), required(c, "lora_alpha", 0.0); c.err() == nil && (r != m.lora.R || alpha != m.lora.Alpha) {
		return fmt.Errorf("lora.adapter: %s has r = %d and alpha = %g, so the lora block needs those too", dir, r, alpha)
	} else if c.err() != nil {
		return fmt.Errorf("lora.adapter: %s/adapter_config.json: %w", dir, c.err())
	}

	file, err := tensor.Open(filepath.Join(dir, AdapterFile))
	if err != nil {
		return fmt.Errorf("lora.adapter: %w", err)
	}
	defer file.Close()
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
