package data

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/tokenizer"
)

// encodeTokens takes input_ids as they are, less the padding that an attention_mask marks.
func encodeTokens(row fields, tok *tokenizer.Tokenizer) (example, error) {
	var out example
	ids, err := row.integers("input_ids")
	if err != nil {
		return out, err
	}
	labels, err := optionalPerToken(row, "labels", ids)
	if err != nil {
		return out, err
	}
	mask, err := optionalPerToken(row, "attention_mask", slices.Repeat([]int32{1}, len(ids)))
	if err != nil {
		return out, err
	}
	for i, id := range ids {
		if mask[i] != 0 {
			out.addLabelled(answerToken, id, labels[i])
		}
	}
	markEOS(&out, tok)
	return out, nil
}

// optionalPerToken reads a list that must be as long as its default.
func optionalPerToken(row fields, name string, absent []int32) ([]int32, error) {
	if !row.has(name) {
		return absent, nil
	}
	values, err := row.integers(name)
	if err == nil && len(values) != len(absent) {
		return nil, fmt.Errorf("%s has %d values, but input_ids has %d", name, len(values), len(absent))
	}
	return values, err
}
