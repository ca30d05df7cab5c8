package engine

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/native/attention"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/job"
)

// Kernel is how a layer's attention is computed.
type Kernel int

// The kernels.
const (
	PlainKernel Kernel = iota
	TiledKernel
	RingKernel
	FusedKernel
)

// resolvePrecision settles "auto", and refuses what the card lacks.
func resolvePrecision(precision string, d *device.Device) (string, error) {
	const ampere = 8
	hasBF16 := d.Generation() >= ampere
	switch {
	case precision == "auto" && hasBF16:
		return "bf16", nil
	case precision == "auto":
		return "fp32", nil
	case precision == "bf16" && d.Kind == device.CUDA && !hasBF16:
		return "", fmt.Errorf(`%s has no bf16; use precision = "fp16", "fp32" or "auto"`, d.Name)
	}
	return precision, nil
}

// chooseKernels picks each layer's kernel, and says where that is not the fused one that the job would expect.
func chooseKernels(j *job.Job, m *model.Model, d *device.Device, precision string) (map[*model.Stage]Kernel, []string) {
	kernels := map[*model.Stage]Kernel{}
	var notes []string
	fusable := d.Kind == device.CUDA && precision != "fp32"
	for _, layer := range m.Layers {
		if layer.Attention == nil {
			continue
		}
		if layer.Attention.Flash && j.Attention == "eager" {
			notes = append(notes, `attention = "eager" took the place of the model's flash layers`)
		}
		asked := layer.Attention.Flash && j.Attention != "eager" || j.Attention == "flash" || j.Attention == "flex"
		wanted := asked || j.Attention == "auto" && fusable
		obstacle := fusedObstacle(j, m, layer, d, fusable)
		switch {
		case j.Layout().Sequence > 1:
			kernels[layer] = RingKernel
		case wanted && obstacle == "":
			kernels[layer] = FusedKernel
		case asked:
			kernels[layer] = TiledKernel
		}
		if wanted && obstacle != "" {
			notes = append(notes, "attention ran as ordinary XLA operations, not cuDNN's fused kernel: "+obstacle)
		}
	}
	slices.Sort(notes)
	return kernels, slices.Compact(notes)
}

func fusedObstacle(j *job.Job, m *model.Model, layer *model.Stage, d *device.Device, fusable bool) string {
	switch {
	case !fusable:
		return "it needs a GPU and bf16 or fp16"
	case j.Layout().Sequence > 1:
		return "it is not used with parallel.sequence"
	case layer.Attention.Special != "":
		return "it is not used with " + layer.Attention.Special
	}
	return attention.FusedObstacle(d.Generation(), m.HeadSize, j.SamplePacking)
}
