// Package match finds a script's samples in a dataset, in any order and packing, and says how they differ from its rows.
package match

import (
	"fmt"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
)

// noToken stands for a special token that the tokenizer lacks.
const noToken = -1

// vocabulary gives the gist of tokens: their text without blanks, BOS, EOS and padding.
// Samples are found by their gist, so that one which follows other conventions is still found.
type vocabulary struct {
	tok           *tokenizer.Tokenizer // nil for bare ids
	gists         []string
	bos, eos, pad int32
}

func newVocabulary(tok *tokenizer.Tokenizer) vocabulary {
	v := vocabulary{tok: tok, bos: noToken, eos: noToken, pad: noToken}
	if tok == nil {
		return v
	}
	if id, ok := tok.EOSID(); ok {
		v.eos = id
	}
	if id, ok := tok.BOSID(); ok && id != v.eos {
		v.bos = id
	}
	if id, ok := tok.TokenID(tok.SpecialTokens()["pad_token"]); ok && tok.LeadingSpecial(tok.Piece(id)) > 0 {
		v.pad = id
	}
	v.gists = make([]string, tok.VocabSize())
	for id := range int32(len(v.gists)) {
		if !v.isSpecial(id) {
			v.gists[id] = withoutBlanks.Replace(tok.Piece(id))
		}
	}
	return v
}

var withoutBlanks = strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", "")

func (v vocabulary) isSpecial(id int32) bool { return id == v.bos || id == v.eos || id == v.pad }

func (v vocabulary) isBlank(id int32) bool { return v.gistOf(id) == "" && !v.isSpecial(id) }

func (v vocabulary) gistOf(id int32) string {
	if id >= 0 && int(id) < len(v.gists) {
		return v.gists[id]
	}
	return fmt.Sprintf("[%d]", id)
}

func (v vocabulary) gist(ids []int32) string {
	var text strings.Builder
	for _, id := range ids {
		text.WriteString(v.gistOf(id))
	}
	return text.String()
}

// offsets says where each token starts in the gist, and then where that ends.
func (v vocabulary) offsets(ids []int32) []int {
	offsets := make([]int, len(ids)+1)
	for i, id := range ids {
		offsets[i+1] = offsets[i] + len(v.gistOf(id))
	}
	return offsets
}

// Decode spells out the ids that have no text.
func (v vocabulary) Decode(ids []int32) string {
	if v.tok == nil {
		return v.gist(ids)
	}
	return v.tok.Decode(ids)
}
