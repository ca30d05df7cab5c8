package settings

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// Encode gives the settings in the shape of the runtime's job, ready for JSON, with every default filled in.
func (v *Values) Encode() map[string]any {
	return v.encode(func(_ string, nested *Values) any { return nested.Encode() })
}

func (v *Values) encode(encodeNested func(name string, nested *Values) any) map[string]any {
	r := v.Read()
	encoded := make(map[string]any, len(v.Block.Schema.Attrs))
	for _, attr := range v.Block.Schema.Attrs {
		if setting, stated := v.Stated[attr.Name]; stated {
			encoded[attr.Name] = setting.Value
		} else if attr.Default != nil && whyNotApplicable(r, attr) == "" {
			encoded[attr.Name] = attr.Default
		}
	}
	delete(encoded, "extends")
	if encoded["enabled"] == true {
		delete(encoded, "enabled")
	}
	for name, nested := range v.Nested {
		encoded[name] = encodeNested(name, nested)
	}
	switch v.Block.Schema {
	case schema.Model:
		deriveModel(r, encoded)
	case schema.Dataset:
		deriveDataset(v, encoded)
	case schema.Run:
		deriveRun(r, encoded)
	case schema.Trainer:
		deriveTrainer(v, encoded)
	}
	return encoded
}

// Digest is equal for settings that encode alike. It is kept, since many runs share a dataset, whose rows may be long.
func (v *Values) Digest() []byte {
	if v.digest == nil {
		encoded := v.encode(func(name string, nested *Values) any {
			if slices.ContainsFunc(v.Block.Schema.Attrs, func(attr *schema.Attr) bool { return attr.Name == name }) {
				return nested.Digest() // a block that it refers to, not one within it
			}
			return nested.Encode()
		})
		hash := sha256.New()
		_ = json.NewEncoder(hash).Encode(encoded) // decoded settings are plain data, and a hash takes any write
		v.digest = hash.Sum(nil)
	}
	return v.digest
}

// whyNotApplicable completes a sentence about the attribute, or is "" where it applies.
func whyNotApplicable(r *Reader, attr *schema.Attr) string {
	switch {
	case attr.Shape && r.Has("source"):
		return "is decided by the source's config.json"
	case attr.Families != nil && !slices.Contains(attr.Families, r.Text("architecture")):
		return fmt.Sprintf("is an option of the architecture %s, not of %q", diag.Or(attr.Families), r.Text("architecture"))
	case attr.Formats != nil && !slices.Contains(attr.Formats, r.Text("format")):
		return fmt.Sprintf("goes with the format %s, not with %q", diag.Or(attr.Formats), r.Text("format"))
	}
	return ""
}

func deriveModel(r *Reader, model map[string]any) {
	if r.Has("source") {
		return
	}
	setDefault(model, "tokenizer", "bytes")
	setDefault(model, "intermediate_size", 4*r.Int("hidden_size"))
	setDefault(model, "kv_heads", r.Int("heads"))
	setDefault(model, "tie_word_embeddings", slices.Contains([]string{"gpt2", "gemma2", "gemma3_text", "smollm3"}, r.Text("architecture")))
	if _, oneForAll := model["attention_config"].(string); oneForAll {
		model["attention_config"] = attentionKinds(r, "")
	}
}

func deriveRun(r *Reader, run map[string]any) {
	if TrainerOf(r) != Command {
		run["trainer"] = map[string]any{"name": run["trainer"]}
	}
	if trainer, ok := run["trainer"].(map[string]any); ok && TrainerOf(r) == Command && r.Has("max_steps") && givesMaxSteps(r) {
		trainer["given_max_steps"] = true
	}
	if IsObserved(r) {
		run["observation"] = observation(r)
	}
	if lora, ok := run["lora"].(map[string]any); ok && r.Has("lora.adapter") && !r.Has("lora.dropout") {
		lora["dropout_unstated"] = true
	}
	if parallel, ok := run["parallel"].(map[string]any); ok {
		setDefault(parallel, "ring", ringOf(r))
	}
}

// OneRank is the parallel block of a run that has none.
func OneRank(r *Reader) map[string]any {
	return map[string]any{"data": 1, "zero_stage": 0, "sequence": 1, "ring": ringOf(r)}
}

func deriveTrainer(v *Values, trainer map[string]any) {
	var metrics []map[string]any
	for _, source := range v.Repeated {
		metrics = append(metrics, source.Encode())
	}
	if trainer["observe"] == false {
		delete(trainer, "observe")
	}
	delete(trainer, "concurrent") // the interpreter acts on it
	trainer["name"], trainer["metrics"] = Command, metrics
	dir, _ := trainer["dir"].(string)
	trainer["dir"] = syntax.Absolute(syntax.Beside(v.Block.Header.Filename, dir))
}

func setDefault(settings map[string]any, name string, value any) {
	if settings[name] == nil {
		settings[name] = value
	}
}
