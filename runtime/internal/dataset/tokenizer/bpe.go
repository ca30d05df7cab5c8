package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
)

const (
	maxCachedWords     = 1 << 17
	maxCachedWordBytes = 64
)

// bpe is a byte-pair encoding model.
type bpe struct {
	vocab        map[string]int32
	merges       map[[2]int32]merge
	unknown      []int32 // the unknown token, if there is one
	fuseUnknown  bool
	byteFallback bool
	ignoreMerges bool
	byteLevel    bool

	encoders sync.Pool
}

type merge struct{ rank, id int32 }

func compileBPE(def *definition, byteLevel bool) (*bpe, error) {
	m := &def.Model
	switch {
	case m.Type != "BPE" && m.Type != "": // the oldest files name no type
		return nil, unsupported("model", m.Type)
	case m.Merges == nil:
		return nil, errors.New("the model has no merges, and only BPE is supported")
	case m.Dropout != 0:
		return nil, unsupported("BPE option", "dropout")
	case m.ContinuingSubwordPrefix != "":
		return nil, unsupported("BPE option", "continuing_subword_prefix")
	case m.EndOfWordSuffix != "":
		return nil, unsupported("BPE option", "end_of_word_suffix")
	}
	b := &bpe{fuseUnknown: m.FuseUnk, byteFallback: m.ByteFallback, ignoreMerges: m.IgnoreMerges, byteLevel: byteLevel}
	if json.Unmarshal(m.Vocab, &b.vocab) != nil || len(b.vocab) == 0 {
		return nil, errors.New("model.vocab must map tokens to ids")
	}
	if id, ok := b.vocab[m.UnkToken]; ok && m.UnkToken != "" {
		b.unknown = []int32{id}
	}
	b.merges = make(map[[2]int32]merge, len(m.Merges))
	for rank, rule := range m.Merges {
		left, hasLeft := b.vocab[rule[0]]
		right, hasRight := b.vocab[rule[1]]
		id, hasMerged := b.vocab[rule[0]+rule[1]]
		if !hasLeft || !hasRight || !hasMerged {
			return nil, fmt.Errorf("the merge of %q and %q needs a token that is not in the vocabulary", rule[0], rule[1])
		}
		b.merges[[2]int32{left, right}] = merge{int32(rank), id}
	}
	return b, nil
}

// neverMergesWords reports that no token reaches from one word into the next. Such a model may
// encode word by word, from its cache, even where its pre-tokenizer hands it whole texts.
func (b *bpe) neverMergesWords() bool {
	if _, ok := b.vocab[metaspace]; !ok || b.byteLevel || b.ignoreMerges {
		return false
	}
	for token := range b.vocab {
		if strings.Contains(strings.TrimLeft(token, metaspace), metaspace) {
			return false
		}
	}
	return true
}

// wordEncoder remembers the words that it has encoded. It serves one goroutine at a time.
type wordEncoder struct {
	*bpe
	cache map[string][]int32
}

func (b *bpe) encoder() *wordEncoder {
	if e, ok := b.encoders.Get().(*wordEncoder); ok {
		return e
	}
	return &wordEncoder{b, map[string][]int32{}}
}

func (e *wordEncoder) release() { e.encoders.Put(e) }

func (e *wordEncoder) appendWord(ids []int32, word string) []int32 {
	if word == "" {
		return ids
	}
	tokens, ok := e.cache[word]
	if !ok {
		tokens = e.encodeWord(word)
		if len(word) <= maxCachedWordBytes && len(e.cache) < maxCachedWords {
			e.cache[strings.Clone(word)] = tokens
		}
	}
	return append(ids, tokens...)
}

func (b *bpe) encodeWord(word string) []int32 {
	if b.byteLevel {
		word = toByteChars(word)
	}
	if id, ok := b.vocab[word]; ok && b.ignoreMerges {
		return []int32{id}
	}
	return applyMerges(b.characters(word), b.merges)
}

// characters gives each character its token, else its bytes' tokens, else the unknown token, else none.
func (b *bpe) characters(word string) []int32 {
	ids := make([]int32, 0, len(word))
	wasUnknown := false
	for _, r := range word {
		isUnknown := false
		if id, ok := b.vocab[string(r)]; ok {
			ids = append(ids, id)
		} else if bytes, ok := b.byteTokens(string(r)); ok {
			ids = append(ids, bytes...)
		} else if isUnknown = true; !wasUnknown || !b.fuseUnknown {
			ids = append(ids, b.unknown...)
		}
		wasUnknown = isUnknown
	}
	return ids
}

func (b *bpe) byteTokens(char string) ([]int32, bool) {
	ids := make([]int32, len(char))
	for i := range len(char) {
		var ok bool
		if ids[i], ok = b.vocab[fmt.Sprintf("<0x%02X>", char[i])]; !ok {
			return nil, false
		}
	}
	return ids, b.byteFallback
}
