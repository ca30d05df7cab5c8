package model

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/job"
)

// adapter adds scale · up · down to a frozen weight.
type adapter struct {
	module         string
	base, down, up *Weight
}

// adapterPlan matches modules against a lora block, by PEFT's rules.
type adapterPlan struct {
	*job.LoRA
	linears  map[string]bool // the last part of each linear module's name
	targeted map[string]bool // the entries that matched, of each list
	saved    map[string]bool
}

func planAdapters(lora *job.LoRA) *adapterPlan {
	if lora == nil {
		return nil
	}
	return &adapterPlan{lora, map[string]bool{}, map[string]bool{}, map[string]bool{}}
}

// saves reports whether a weight lies in a module whose name ends in one of modules_to_save.
func (a *adapterPlan) saves(weight string) bool {
	found := false
	for _, entry := range a.ModulesToSave {
		if strings.Contains(weight, entry+".") {
			a.saved[entry], found = true, true
		}
	}
	return found
}

// adapts reports whether a linear module gets an adapter. One that is trained whole does not.
func (a *adapterPlan) adapts(module string, isHead bool) bool {
	a.linears[lastPart(module)] = true
	found := len(a.TargetModules) == 0 && !isHead
	for _, entry := range a.TargetModules {
		if namesModule(entry, module) {
			a.targeted[entry], found = true, true
		}
	}
	return found && !a.saves(module+".weight")
}

func namesModule(entry, module string) bool { return strings.HasSuffix("."+module, "."+entry) }

func lastPart(module string) string { return module[strings.LastIndex(module, ".")+1:] }

// check refuses entries that matched nothing, which PEFT would pass over in silence.
func (a *adapterPlan) check(n names) error {
	for _, entry := range a.TargetModules {
		if !a.targeted[entry] {
			return fmt.Errorf("lora.target_modules: %q matches no linear layer; this model has %s",
				entry, strings.Join(slices.Sorted(maps.Keys(a.linears)), ", "))
		}
	}
	for _, entry := range a.ModulesToSave {
		if !a.saved[entry] {
			return fmt.Errorf("lora.modules_to_save: %q matches no module; this model's embedding is %q and its head %q",
				entry, lastPart(n.embedding), n.head)
		}
	}
	return nil
}

func loraScale(lora *job.LoRA) float64 { return lora.Alpha / float64(lora.R) }

// adapt adds an adapter to a linear module, if the job asks for one there.
func (b *builder) adapt(name string, w *Weight, in, out int, base part) part {
	if b.adapters == nil || !b.adapters.adapts(b.prefix+name, name == b.names.head) {
		return base
	}
	matrix := func(suffix string, init initializer, dimensions ...int) *Weight {
		w := b.weight(name+suffix, init, dimensions...)
		w.Trainable, w.adapter, w.Shape.DType = true, true, dtypes.Float32
		return w
	}
	down := matrix(".lora_A.weight", uniform(1/math.Sqrt(float64(in))), b.lora.R, in)
	up := matrix(".lora_B.weight", filled(0), out, b.lora.R)
	b.adapted = append(b.adapted, adapter{b.prefix + name, w, down, up})
	drop := b.dropout(name, b.lora.Dropout)

	return func(p *Pass, x *graph.Node) *graph.Node {
		change := up.project(p, down.project(p, drop(p, x)))
		return lower(p, graph.Add(widen(base(p, x)), graph.MulScalar(widen(change), loraScale(b.lora))))
	}
}
