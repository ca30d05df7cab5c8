package axolotlimport

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

var (
	datasetFormats = map[string]string{
		"alpaca": "alpaca", "completion": "text", "pretrain": "text", "chat_template": "chat", "sharegpt": "chat",
	}
	// builders are what Python's datasets takes as a path to say how local data_files are read.
	builders = []string{"json", "jsonl", "parquet", "csv", "text", "txt"}
)

// datasetWriter holds the top-level keys that apply to every dataset.
type datasetWriter struct {
	longRows     string
	chatTemplate func() string // which takes its keys only once a dataset has needed them
}

// writeDatasets writes the first dataset to train on, and the first to evaluate on if there is one.
func writeDatasets(file block, config section) (hasEvalDataset bool, err error) {
	w := datasetWriter{chatTemplate: sync.OnceValue(func() string { return chatTemplate(config) })}
	w.longRows, _ = config.choice("excess_length_strategy", map[string]string{"drop": "drop", "truncate": "truncate"})
	key, untyped := "datasets", "tokens"
	if !config.has(key) && config.has("pretraining_dataset") {
		key, untyped = "pretraining_dataset", "text"
	}
	train, ok := firstDataset(config, key)
	if !ok {
		return false, errors.New("the config has no list of datasets with a path in the first")
	}
	dataset := file.add("dataset", "train")
	w.write(dataset, train, untyped)
	if key == "pretraining_dataset" {
		dataset.setExpression("concatenate", "true")
	}
	eval, ok := firstDataset(config, "test_datasets")
	if ok {
		w.write(file.add("dataset", "eval"), eval, "tokens")
	}
	config.omitIfSet("no dataset of the spec is a chat that uses it", "chat_template", "chat_template_jinja")
	return ok, nil
}

func firstDataset(config section, key string) (section, bool) {
	entries, _ := take[[]yaml.Node](config, key, "a list")
	if len(entries) == 0 {
		return section{}, false
	}
	for i := 1; i < len(entries); i++ {
		config.omit(fmt.Sprintf("%s[%d]", key, i), "a run takes one dataset")
	}
	first := config.child(key+"[0]", entries[0])
	_, ok := peek[string](first, "path")
	if !ok {
		config.omit(key+"[0]", "it has no path")
	}
	return first, ok
}

// write gives an entry without a type the format untyped.
func (w datasetWriter) write(dataset block, entry section, untyped string) {
	dataset.setText("source", source(entry))
	dataset.carryText("revision", entry, "revision")
	dataset.carryText("split", entry, "split")
	format := untyped
	if name, _ := peek[string](entry, "type"); name == "" && entry.keys["type"].Kind != yaml.MappingNode {
		delete(entry.keys, "type")
	} else {
		format, _ = entry.choice("type", datasetFormats)
	}
	if format != "" {
		dataset.setText("format", format)
	}
	if format == "chat" {
		w.writeChat(dataset, entry)
	}
	if w.longRows != "" {
		dataset.setText("long_rows", w.longRows)
	}
	entry.omitRest()
}

// source is a Hub id, with a file of that repository if the entry names one, or else a local path.
func source(entry section) string {
	location, _ := entry.text("path")
	_, isLocal := entry.text("ds_type")
	if file, ok := soleDataFile(entry); ok && (isLocal || slices.Contains(builders, location)) {
		location, isLocal = file, true
	} else if ok {
		return location + "/" + file
	}
	isLocal = isLocal || slices.Contains(builders, strings.TrimPrefix(path.Ext(location), "."))
	if isLocal && !path.IsAbs(location) && !strings.HasPrefix(location, "./") && !strings.HasPrefix(location, "../") {
		return "./" + location
	}
	return location
}

func soleDataFile(entry section) (string, bool) {
	if files, _ := peek[[]string](entry, "data_files"); len(files) == 1 {
		delete(entry.keys, "data_files")
		return files[0], true
	}
	return take[string](entry, "data_files", "a single file")
}

func (w datasetWriter) writeChat(dataset block, entry section) {
	var template string
	if entry.has("chat_template") || entry.has("chat_template_jinja") {
		template = chatTemplate(entry)
	} else {
		template = w.chatTemplate()
	}
	if template != "" {
		dataset.setText("chat_template", template)
	}
	// Rows are recognised in either layout, so keys that only name one need no setting.
	if field, _ := peek[string](entry, "field_messages"); field == "messages" || field == "conversations" {
		delete(entry.keys, "field_messages")
	}
	if fields, _ := peek[map[string]string](entry, "message_property_mappings"); len(fields) == 2 &&
		slices.Contains([]string{"role content", "from value"}, fields["role"]+" "+fields["content"]) {
		delete(entry.keys, "message_property_mappings")
	}
}

// chatTemplate is empty for the tokenizer's own.
func chatTemplate(from section) string {
	jinja, _ := from.text("chat_template_jinja")
	switch name, _ := from.text("chat_template"); name {
	case "", "jinja", "tokenizer_default":
	case "chatml":
		return name
	default:
		from.omit("chat_template", "trainspec has no %q; the spec uses the tokenizer's own, and takes Jinja text", name)
	}
	return jinja
}
