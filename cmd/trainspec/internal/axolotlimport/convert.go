// Package axolotlimport turns an axolotl config into a spec.
package axolotlimport

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"go.yaml.in/yaml/v3"
)

const maxConfigBytes = 1 << 20

// Omission is a key of the config that the spec does not honour.
type Omission struct{ Key, Reason string }

// Convert returns a spec that trains as the config does, and every key that it could not carry over.
// Where axolotl's default is not ours, the spec states axolotl's.
func Convert(config []byte) (spec []byte, left []Omission, err error) {
	if len(config) > maxConfigBytes {
		return nil, nil, fmt.Errorf("the config is larger than %d MiB", maxConfigBytes>>20)
	}
	root := section{omissions: &left}
	if err := yaml.Unmarshal(config, &root.keys); err != nil {
		return nil, nil, fmt.Errorf("the config is not a YAML mapping: %w", err)
	}
	file := hclwrite.NewEmptyFile()
	if err := writeSpec(block{file.Body()}, root); err != nil {
		return nil, nil, err
	}
	root.omitRest()
	slices.SortStableFunc(left, func(a, b Omission) int { return strings.Compare(a.Key, b.Key) })
	return hclwrite.Format(append(header(left), file.Bytes()...)), left, nil
}

func writeSpec(file block, config section) error {
	if err := writeModel(file.add("model", "base"), config); err != nil {
		return err
	}
	hasEvalDataset, err := writeDatasets(file, config)
	if err != nil {
		return err
	}
	writeRecipe(file.add("recipe", "imported"), config, hasEvalDataset)
	test := file.add("test", "loss_falls")
	test.add("run", "imported").setExpression("extends", "recipe.imported")
	test.add("assert").setExpression("condition", "slope(run.imported.loss) < 0")
	return nil
}

func writeModel(model block, config section) error {
	model.carryText("source", config, "base_model")
	if !model.has("source") {
		return errors.New("the config has no base_model, so it is not one of axolotl's")
	}
	model.carryText("revision", config, "revision_of_model")
	model.carryText("tokenizer", config, "tokenizer_config")
	if node, ok := take[yaml.Node](config, "special_tokens", "a mapping"); ok {
		tokens := config.child("special_tokens", node)
		model.carryText("pad_token", tokens, "pad_token")
		tokens.omitRest()
	}
	return nil
}

func header(left []Omission) []byte {
	if len(left) == 0 {
		return nil
	}
	text := []byte("# These keys of the axolotl config were not carried over:\n")
	for _, o := range left {
		quoted := strconv.Quote(o.Key) // so that no key can end the comment
		text = fmt.Appendf(text, "#   %s: %s\n", quoted[1:len(quoted)-1], o.Reason)
	}
	return append(text, '\n')
}
