package tokenizer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"

	"github.com/trainspec/trainspec/runtime/internal/dataset/hub"
)

const (
	definitionFile   = "tokenizer.json"
	tiktokenFile     = "qwen.tiktoken"
	configFile       = "tokenizer_config.json"
	tokenMapFile     = "special_tokens_map.json"
	templateFile     = "chat_template.jinja"
	toolTemplateFile = "additional_chat_templates/tool_use.jinja"
	modelFile        = "config.json"
)

// files holds a tokenizer's files by name.
type files map[string][]byte

// readFiles fails with fs.ErrNotExist if repo has no vocabulary.
func readFiles(ctx context.Context, repo *hub.Repo) (files, error) {
	f := files{}
	if err := f.read(ctx, repo, definitionFile); errors.Is(err, fs.ErrNotExist) {
		if qwenErr := f.read(ctx, repo, tiktokenFile); !errors.Is(qwenErr, fs.ErrNotExist) {
			return f, qwenErr
		}
		return nil, err
	} else if err != nil {
		return nil, err
	}
	for _, name := range []string{configFile, tokenMapFile, templateFile, toolTemplateFile, modelFile} {
		if name == toolTemplateFile && f[templateFile] == nil {
			continue
		}
		if err := f.read(ctx, repo, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return f, nil
}

func (f files) read(ctx context.Context, repo *hub.Repo, name string) error {
	path, err := repo.File(ctx, name)
	if err != nil {
		return err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	f[name], err = unicode.UTF8BOM.NewDecoder().Bytes(content)
	return err
}

// decode leaves target as it is if there is no such file.
func (f files) decode(name string, target any) error {
	if content, ok := f[name]; ok {
		if err := json.Unmarshal(content, target); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (f files) digest() [sha256.Size]byte {
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(f)) {
		fmt.Fprintln(hash, name, len(f[name]))
		hash.Write(f[name])
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

// Save writes the files from which both ForModel and transformers' AutoTokenizer load the tokenizer.
func (t *Tokenizer) Save(dir string) error {
	config := object{}
	if err := t.files.decode(configFile, &config); err != nil {
		return err
	}
	// A model's own class would rebuild the pipeline, and not always as tokenizer.json has it.
	saved := object{"tokenizer_class": "PreTrainedTokenizerFast", "model_input_names": []string{"input_ids", "attention_mask"}}
	for _, key := range []string{"added_tokens_decoder", "model_max_length", "padding_side"} {
		if value, ok := config[key]; ok {
			saved[key] = value
		}
	}
	for name, token := range t.special {
		saved[name] = token
	}
	if t.chatTemplate != "" {
		saved["chat_template"] = t.chatTemplate
	}
	if t.toolTemplate != "" {
		saved["chat_template"] = []object{{"name": "default", "template": t.chatTemplate}, {"name": "tool_use", "template": t.toolTemplate}}
	}
	content, err := json.MarshalIndent(saved, "", "  ")
	if err := cmp.Or(err, os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, definitionFile), t.files[definitionFile], 0o644),
		os.WriteFile(filepath.Join(dir, configFile), content, 0o644),
	)
}
