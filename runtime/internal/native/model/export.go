package model

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/dtypes"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
)

// Where PEFT keeps an adapter's tensors, and what it puts before their names.
const AdapterFile, AdapterPrefix = "adapter_model.safetensors", "base_model.model."

// Values gives a weight's present value.
type Values func(*Weight) tensor.Tensor

// Export writes a directory that transformers loads. Adapters are merged in, and then
// everything is fp32, so that no small update is rounded away.
func (m *Model) Export(dir string, values Values) error {
	if m.lora == nil {
		return m.write(dir, m.Table.Shape.DType, values)
	}
	return m.write(dir, dtypes.Float32, func(w *Weight) tensor.Tensor {
		if i := slices.IndexFunc(m.adapted, func(a adapter) bool { return a.base == w }); i >= 0 {
			return m.adapted[i].merge(values, float32(loraScale(m.lora)))
		}
		return values(w)
	})
}

// ExportInitial writes the model as it was before training, without adapters.
func (m *Model) ExportInitial(dir string) error {
	base := *m
	if m.tied {
		base.Output = m.Table
	}
	base.Weights = lists.Filter(m.Weights, func(w *Weight) bool { return w.origin == w.Name })
	return base.write(dir, m.Table.Shape.DType, m.Base)
}

func (m *Model) write(dir string, dtype dtypes.DType, values Values) error {
	config := m.configAsSpelt()
	config["tie_word_embeddings"] = m.Output == m.Table
	typeName := map[dtypes.DType]string{dtypes.Float32: "float32", dtypes.BFloat16: "bfloat16", dtypes.Float16: "float16"}[dtype]
	config["torch_dtype"], config["dtype"] = typeName, typeName // transformers 4, and 5
	delete(config, "quantization_config")
	if config["model_type"] != "qwen" { // the one family that exists only as its own code
		delete(config, "auto_map")
	}
	tensors := map[string]tensor.Lazy{}
	for _, w := range m.Weights {
		if !w.adapter {
			maps.Copy(tensors, w.Split(dtype, values))
		}
	}
	return writeDirectory(dir, "config.json", config, weightsFile, tensors)
}

// configAsSpelt keeps 50.0 from becoming 50, which transformers refuses where it expects a float.
func (m *Model) configAsSpelt() object {
	config := maps.Clone(m.config)
	for key, value := range config {
		if text, ok := m.spelling[key]; ok {
			config[key] = text
		} else if x, ok := value.(float64); ok && x == math.Trunc(x) {
			config[key] = json.Number(strconv.FormatFloat(x, 'f', 1, 64))
		}
	}
	return config
}

// ExportAdapter writes a directory that PEFT loads. Random weights exist nowhere else, so
// they go with it, in base/; finalDir is where dir will be found.
func (m *Model) ExportAdapter(dir, finalDir string, values Values) error {
	base := m.source.Source
	if m.checkpoint == nil {
		base = filepath.Join(finalDir, "base")
		if err := m.ExportInitial(filepath.Join(dir, "base")); err != nil {
			return err
		}
	}
	targets := m.lora.TargetModules
	if len(targets) == 0 {
		targets = lists.SortedSet(lists.Map(m.adapted, func(a adapter) string { return lastPart(a.module) }))
	}
	config := object{
		"peft_type": "LORA", "task_type": "CAUSAL_LM", "inference_mode": true, "base_model_name_or_path": base,
		"r": m.lora.R, "lora_alpha": m.lora.Alpha, "lora_dropout": m.lora.Dropout, "bias": "none",
		"target_modules": m.withHeadAlias(targets...), "modules_to_save": m.withHeadAlias(m.lora.ModulesToSave...),
		"fan_in_fan_out": m.transposedLinears,
	}
	if m.AdaptsExperts() {
		config["lora_dropout"] = 0.0 // or PEFT refuses to load it
	}
	if m.checkpoint != nil && m.source.Revision != "" {
		config["revision"] = m.source.Revision
	}
	tensors := map[string]tensor.Lazy{}
	for _, w := range m.Weights {
		if w.Trainable {
			for own, value := range w.Split(w.Shape.DType, values) {
				for _, name := range m.withHeadAlias(own) {
					tensors[AdapterPrefix+name] = value
				}
			}
		}
	}
	return writeDirectory(dir, "adapter_config.json", config, AdapterFile, tensors)
}

// withHeadAlias adds the name that recent transformers gives GPT-NeoX's head as it loads it.
// PEFT passes over a name that it does not find, so an adapter must carry both.
func (m *Model) withHeadAlias(names ...string) (all []string) {
	for _, name := range names {
		all = append(all, name)
		if alias := strings.Replace(name, m.names.head, usualHead, 1); alias != name {
			all = append(all, alias)
		}
	}
	return all
}

func writeDirectory(dir, configName string, config object, tensorsName string, tensors map[string]tensor.Lazy) error {
	text, err := json.MarshalIndent(config, "", "  ")
	if err := errors.Join(err, os.MkdirAll(dir, 0o777)); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, configName), append(text, '\n'), 0o666),
		tensor.Write(filepath.Join(dir, tensorsName), tensors))
}

// merge is the base weight plus scale · up · down.
func (a adapter) merge(values Values, scale float32) tensor.Tensor {
	left, right := values(a.up), values(a.down)
	if a.base.Transposed {
		left, right = right.Transposed(), left.Transposed()
	}
	merged, rows, rank, columns := slices.Clone(values(a.base).Floats()), left.Shape.Dim(-2), left.Shape.Dim(-1), right.Shape.Dim(-1)
	rightValues := right.Floats()
	for i, factor := range left.Floats() {
		row, expert := merged[i/rank*columns:][:columns], i/rank/rows
		for column, value := range rightValues[(expert*rank+i%rank)*columns:][:columns] {
			row[column] += scale * factor * value
		}
	}
	return tensor.Of(merged, a.base.Shape.Dimensions...)
}
