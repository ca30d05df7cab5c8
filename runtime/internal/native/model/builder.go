package model

import (
	"fmt"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
)

// builder declares a model's weights as its parts ask for them.
type builder struct {
	*Model
	storage     dtypes.DType
	sequenceLen int
	adapters    *adapterPlan // nil without LoRA

	stage  *Stage
	prefix string // of the current stage's modules
	number int    // of the current stage
	// stack is the number of experts while theirs are the weights being declared, and else 0.
	stack int

	// What all layers share, once the first has asked for it.
	rotations     map[rotation]*Constant
	relativeTable *Weight
}

// build makes a stage of what assemble declares.
func (b *builder) build(kind, prefix string, assemble func() part) *Stage {
	b.stage, b.prefix = &Stage{}, prefix
	b.stage.Apply = assemble()
	b.stage.Kind = kind
	for _, w := range b.stage.Weights {
		b.stage.Kind += fmt.Sprint(" ", strings.TrimPrefix(w.Name, prefix), w.Trainable)
	}
	b.number++
	return b.stage
}

// weight declares a tensor of the current stage.
func (b *builder) weight(name string, init initializer, dimensions ...int) *Weight {
	if name = b.prefix + name; b.stack > 0 {
		dimensions = append([]int{b.stack}, dimensions...)
	}
	w := &Weight{
		Name: name, origin: name, Shape: shapes.Make(b.storage, dimensions...), init: init, stacked: b.stack > 0,
		Trainable: b.adapters == nil || b.adapters.saves(name), Decays: !undecayed.MatchString(name),
	}
	b.Weights = append(b.Weights, w)
	return b.use(w)
}

// use lets the current stage read a weight, which another may have declared.
func (b *builder) use(w *Weight) *Weight {
	b.stage.Weights = append(b.stage.Weights, w)
	return w
}

// constant lets the current stage read a table.
func (b *builder) constant(c *Constant) *Constant {
	b.stage.Constants = append(b.stage.Constants, c)
	return c
}

// tabulate fills a table of one row for each index below n.
func tabulate[T float32 | int32](n, width int, entry func(row, column int) T) *Constant {
	values := make([]T, n*width)
	for i := range values {
		values[i] = entry(i/width, i%width)
	}
	return &Constant{tensor.Of(values, n, width)}
}
