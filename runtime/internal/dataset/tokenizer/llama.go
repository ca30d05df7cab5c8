package tokenizer

import (
	"encoding/json"
	"maps"
	"strings"
)

// asLlamaClass rewrites a SentencePiece pipeline as transformers' LlamaTokenizer does. Llama 2's tokenizer.json
// puts ▁ after every special token, such as </s>, but its config's legacy = false asks for one at the start only.
func asLlamaClass(f files) (files, error) {
	var config struct {
		Class          string `json:"tokenizer_class"`
		Legacy         bool   `json:"legacy"`
		AddPrefixSpace *bool  `json:"add_prefix_space"`
	}
	if err := f.decode(configFile, &config); err != nil || strings.TrimSuffix(config.Class, "Fast") != "LlamaTokenizer" {
		return f, err
	}
	var parts jsonFields
	var model struct {
		ByteFallback bool `json:"byte_fallback"`
	}
	// Some byte-level tokenizers name the class too.
	if err := f.decode(definitionFile, &parts); err != nil || json.Unmarshal(parts["model"], &model) != nil || !model.ByteFallback {
		return f, err
	}
	scheme := "first"
	if config.AddPrefixSpace != nil && !*config.AddPrefixSpace {
		scheme = "never"
	} else if config.Legacy {
		scheme = "always"
	}
	parts["normalizer"] = json.RawMessage("null")
	parts["pre_tokenizer"] = json.RawMessage(`{"type": "Metaspace", "replacement": "▁", "split": false, "prepend_scheme": "` + scheme + `"}`)
	rewritten := maps.Clone(f)
	var err error
	rewritten[definitionFile], err = json.Marshal(parts)
	return rewritten, err
}
