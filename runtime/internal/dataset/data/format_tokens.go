package data

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
)

// encodeTokens takes input_ids as they are, less the padding that an attention_mask marks.
func encodeTokens(row fields, tok *tokenizer.Tokenizer) (example, error) {
	out := example{openEnded: true}
	ids, err := row.integers("input_ids")
	if err != nil {
		return out, err
	}
	labels := ids
	if row.has("labels") {
		if labels, err = row.integers("labels"); err != nil {
			return out, err
		}
	}
	attended, attentionErr := readMask(row, "attention_mask", len(ids))
	completion, completionErr := readMask(row, "completion_mask", len(ids))
	assistant, assistantErr := readMask(row, "assistant_masks", len(ids))
	if err := cmp.Or(checkLength("labels", len(labels), len(ids)), attentionErr, completionErr, assistantErr); err != nil {
		return out, err
	}
	for i, id := range ids {
		switch {
		case !attended[i]:
		case completion[i] && assistant[i]:
			out.addLabelled(answerToken, id, labels[i])
		default:
			out.addLabelled(answerToken, id, Ignore)
		}
	}
	markEOS(&out, tok)
	return out, nil
}

// readMask is all true for a mask that the row lacks.
func readMask(row fields, name string, length int) ([]bool, error) {
	if !row.has(name) {
		return slices.Repeat([]bool{true}, length), nil
	}
	items, err := row.list(name)
	if err != nil {
		return nil, err
	}
	mask := make([]bool, len(items))
	for i, item := range items {
		var ok bool
		if mask[i], ok = truth(item); !ok {
			return nil, fmt.Errorf("%s[%d] is %s, not 0 or 1", name, i, ordered.Describe(item))
		}
	}
	return mask, checkLength(name, len(mask), length)
}

func checkLength(name string, length, want int) error {
	if length != want {
		return fmt.Errorf("%s has %d values, but input_ids has %d", name, length, want)
	}
	return nil
}
