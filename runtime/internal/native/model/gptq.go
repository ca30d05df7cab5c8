package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/quant"
	"github.com/trainspec/trainspec/runtime/job"
)

// gptq is how a checkpoint's linear layers are quantised.
type gptq struct {
	groupSize  int // or -1 for one group
	zeroOffset int
}

func readGPTQ(c config) *gptq {
	if !c.has("quantization_config") {
		return nil
	}
	section := c.section("quantization_config")
	if method := setting(section, "quant_method", ""); method != "gptq" {
		c.complain("quantization_config", `has the quant_method %q, and only "gptq" is read`, method)
		return nil
	}
	if bits := required(section, "bits", 4); bits != 4 {
		section.complain("bits", "is %d, and only 4 is implemented", bits)
	}
	section.only("pack_dtype", "int32")
	section.only("dynamic", object{})
	section.only("is_marlin_format", false)
	g := &gptq{groupSize: setting(section, "group_size", 128)}
	if g.groupSize < 1 && g.groupSize != -1 {
		section.complain("group_size", "should be above 0, or -1, not %d", g.groupSize)
	}
	switch format := setting(section, "checkpoint_format", setting(section, "format", "gptq")); format {
	case "gptq":
		g.zeroOffset = 1
	case "gptq_v2":
	default:
		section.complain("checkpoint_format", "is %q, which is not implemented", format)
	}
	return g
}

// take reads the tensors that stand for a linear layer's weight.
func (g *gptq) take(stored *inventory, w *Weight, m *Model) error {
	module := moduleOf(w.Name)
	if w.stacked || w.Shape.Rank() != 2 || w.Embedding {
		return fmt.Errorf("%s: %s is quantised, which is implemented only for linear layers outside experts", stored.source, module)
	}
	out, in := w.Shape.Dim(0), w.Shape.Dim(1)
	if w.Transposed {
		out, in = in, out
	}
	size := g.groupSize
	if size < 0 {
		size = in
	}
	groups := quant.Blocks(in, size)
	packed := &quant.GPTQ{ZeroOffset: g.zeroOffset}
	var errs [4]error
	packed.Codes, errs[0] = stored.take(module+".qweight", []int{in / 8, out})
	packed.Zeros, errs[1] = stored.take(module+".qzeros", []int{groups, out / 8})
	packed.Scales, errs[2] = stored.takeFloats(module+".scales", []int{groups, out})
	if stored.has(module + ".g_idx") {
		packed.Groups, errs[3] = stored.take(module+".g_idx", []int{in})
	} else {
		packed.Groups = quant.GroupsInOrder(in, size)
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	if err := packed.Check(); err != nil {
		return fmt.Errorf("%s: %s: %w", stored.source, module, err)
	}
	// AutoGPTQ has stored a bias of zeros for layers that have none.
	if bias := module + ".bias"; stored.has(bias) && !slices.ContainsFunc(m.Weights, func(w *Weight) bool { return w.Name == bias }) {
		if t, err := stored.takeFloats(bias, []int{out}); err != nil || tensor.Norm(t.Floats()) != 0 {
			return fmt.Errorf("%s holds the tensor %q, which the model in config.json has no use for", stored.source, bias)
		}
	}
	w.GPTQ = packed
	return nil
}

func (w *Weight) unpackGPTQ() tensor.Tensor {
	value := w.GPTQ.Unpack()
	if !w.Transposed {
		value = value.Transposed()
	}
	return value.As(w.Shape.DType)
}

func (m *Model) checkQuantised(j *job.Job) error {
	trains := j.MaxSteps == nil || *j.MaxSteps > 0
	switch i := slices.IndexFunc(m.Weights, func(w *Weight) bool { return w.GPTQ != nil && w.Trainable }); {
	case m.gptq == nil:
	case j.LoRA != nil && j.LoRA.Quantize != "":
		return errors.New("lora.quantize cannot be honoured, since the checkpoint is quantised with GPTQ already")
	case m.checkpoint == nil:
		m.Notes = append(m.Notes, "the config asks for GPTQ, but random weights are not quantised")
	case i >= 0 && trains:
		return fmt.Errorf("%s is quantised with GPTQ, so it cannot be trained; a lora block can adapt it", m.Weights[i].Name)
	}
	for _, w := range m.Weights {
		w.Trainable = w.Trainable && w.GPTQ == nil
	}
	return nil
}
