package tokenizer

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	maxVocabSize = 1 << 22
	// metaspace stands for a space in SentencePiece-style vocabularies.
	metaspace = "▁"
)

// pipeline is a compiled tokenizer.json. Text passes through its fields in order.
type pipeline struct {
	rawAdded        *addedTokens
	normalize       func(string) string
	normalizedAdded *addedTokens
	splitters       []splitter
	model           *bpe
	before, after   []int32

	ids   map[string]int32
	texts []string // what each id decodes to
}

func compile(def *definition) (*pipeline, error) {
	p := &pipeline{}
	var byteLevel bool
	var err error
	if p.normalize, err = compileNormalizer(def.Normalizer); err != nil {
		return nil, err
	}
	if p.splitters, byteLevel, err = compileSplitters(def.PreTokenizer); err != nil {
		return nil, err
	}
	if p.model, err = compileBPE(def, byteLevel); err != nil {
		return nil, err
	}
	if p.model.neverMergesWords() {
		p.splitters = append(p.splitters, splitBeforeMetaspaceRuns)
	}
	if err := p.indexVocabulary(def.AddedTokens); err != nil {
		return nil, err
	}
	if err := p.compilePostProcessor(def.PostProcessor); err != nil {
		return nil, err
	}
	p.rawAdded, p.normalizedAdded = indexAddedTokens(def.AddedTokens, p.normalize)
	return p, nil
}

func (p *pipeline) indexVocabulary(added []addedToken) error {
	p.ids = maps.Clone(p.model.vocab)
	for token, id := range p.model.vocab {
		if err := p.setText(id, p.tokenText(token)); err != nil {
			return err
		}
	}
	for _, token := range added {
		p.ids[token.Content] = token.ID
		if err := p.setText(token.ID, p.addedText(token)); err != nil {
			return err
		}
	}
	return nil
}

func (p *pipeline) setText(id int32, text string) error {
	if id < 0 || id >= maxVocabSize {
		return fmt.Errorf("the token %q has id %d, outside 0 to %d", text, id, maxVocabSize-1)
	}
	p.texts = append(p.texts, make([]string, max(0, int(id)+1-len(p.texts)))...)
	p.texts[id] = text
	return nil
}

// addedText keeps a token as it is written, except that SentencePiece's ordinary ones spell a space as ▁.
func (p *pipeline) addedText(token addedToken) string {
	if token.Special || p.model.byteLevel {
		return token.Content
	}
	return p.tokenText(token.Content)
}

func (p *pipeline) tokenText(token string) string {
	if p.model.byteLevel {
		return fromByteChars(token)
	}
	if digits, ok := strings.CutPrefix(token, "<0x"); ok && len(digits) == len("FF>") {
		if b, err := strconv.ParseUint(digits[:2], 16, 8); err == nil {
			return string([]byte{byte(b)})
		}
	}
	return strings.ReplaceAll(token, metaspace, " ")
}

func (p *pipeline) compilePostProcessor(c *component) error {
	for _, step := range c.steps() {
		switch step.Type {
		case "ByteLevel": // it only trims offsets
		case "TemplateProcessing":
			var before, after []int32
			side := &before
			for _, item := range step.Single {
				if item.SpecialToken == nil {
					side = &after
				} else {
					*side = append(*side, step.SpecialTokens[item.SpecialToken.ID].IDs...)
				}
			}
			p.before, p.after = slices.Concat(before, p.before), slices.Concat(p.after, after)
		default:
			return unsupported("post-processor", step.Type)
		}
	}
	return nil
}

// appendPart encodes one of the parts that rawAdded cut text into.
func (p *pipeline) appendPart(ids []int32, text string, raw part) []int32 {
	if raw.added != nil {
		return append(ids, raw.added.ID)
	}
	encoder := p.model.encoder()
	defer encoder.release()
	normalized := p.normalize(text[raw.Start:raw.End])
	for part := range p.normalizedAdded.split(normalized) {
		if part.added != nil {
			ids = append(ids, part.added.ID)
			continue
		}
		p.eachWord(normalized[part.Start:part.End], raw.Start == 0 && part.Start == 0, func(word string) {
			ids = encoder.appendWord(ids, word)
		})
	}
	return ids
}

// eachWord runs text through the splitters. atStart says that nothing precedes it.
func (p *pipeline) eachWord(text string, atStart bool, emit func(word string)) {
	for _, split := range slices.Backward(p.splitters) {
		next, first := emit, atStart
		emit = func(piece string) {
			if piece != "" {
				split(piece, first, next)
				first = false
			}
		}
	}
	emit(text)
}
