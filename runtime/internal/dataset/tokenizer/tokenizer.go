// Package tokenizer turns text into the token ids that Python's tokenizers gives for a BPE tokenizer.json.
package tokenizer

import (
	"maps"
	"strings"
)

// Tokenizer is immutable and safe for concurrent use.
type Tokenizer struct {
	*pipeline
	settings
	notes []string
}

// Notes tell of fallbacks in fetching a tokenizer that is not the model's own.
func (t *Tokenizer) Notes() []string { return t.notes }

// VocabSize is one more than the largest token id.
func (t *Tokenizer) VocabSize() int { return len(t.texts) }

// PadID is the pad token's id, else the EOS token's, else 0.
func (t *Tokenizer) PadID() int32 {
	if id, ok := t.TokenID(t.special[padToken]); ok {
		return id
	}
	id, _ := t.EOSID()
	return id
}

// BOSID is the id of the token that starts a sequence.
func (t *Tokenizer) BOSID() (int32, bool) {
	if len(t.before) > 0 {
		return t.before[0], true
	}
	return t.TokenID(t.special[bosToken])
}

// EOSID is the id of the token that ends a sequence.
func (t *Tokenizer) EOSID() (int32, bool) { return t.TokenID(t.special[eosToken]) }

// TokenID looks up a token as tokenizer.json spells it.
func (t *Tokenizer) TokenID(token string) (int32, bool) {
	id, ok := t.ids[token]
	return id, ok && token != ""
}

// SpecialTokens maps names such as "eos_token" to tokens, as chat templates expect them.
func (t *Tokenizer) SpecialTokens() map[string]string { return maps.Clone(t.special) }

// ChatTemplate is the tokenizer's own Jinja template, or "".
func (t *Tokenizer) ChatTemplate() string { return t.chatTemplate }

// ToolTemplate is the tokenizer's template for conversations with tools, or "" if it has no other.
func (t *Tokenizer) ToolTemplate() string { return t.toolTemplate }

// Affixes are the tokens that the post-processor puts around a text, such as BOS. Do not modify them.
func (t *Tokenizer) Affixes() (before, after []int32) { return t.before, t.after }

// Encode tokenises text, without Affixes.
func (t *Tokenizer) Encode(text string) []int32 {
	var ids []int32
	for part := range t.rawAdded.split(text) {
		ids = t.appendPart(ids, text, part)
	}
	return ids
}

// Decode is the text that ids stand for, with special tokens and any space that SentencePiece
// put in front. Bytes that do not form a character, and ids beyond the vocabulary, become U+FFFD.
func (t *Tokenizer) Decode(ids []int32) string {
	var b strings.Builder
	for _, id := range ids {
		if id < 0 || int(id) >= len(t.texts) {
			b.WriteString("\uFFFD")
		} else {
			b.WriteString(t.texts[id])
		}
	}
	return strings.ToValidUTF8(b.String(), "\uFFFD")
}

// Piece is the bytes of a token, which may be part of a character. id must be within the vocabulary.
func (t *Tokenizer) Piece(id int32) string { return t.texts[id] }

// LeadingSpecial is the length in bytes of the special token that text starts with, or 0.
func (t *Tokenizer) LeadingSpecial(text string) int {
	for _, added := range []*addedTokens{t.rawAdded, t.normalizedAdded} {
		if token := added.longestAt(text); token != nil && token.Special {
			return len(token.Content)
		}
	}
	return 0
}
