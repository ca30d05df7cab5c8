package data

import (
	"errors"
	"fmt"

	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

// format turns a row into tokens and labels. It is safe for concurrent use.
type format func(row fields) (example, error)

func newFormat(spec *job.Dataset, tok *tokenizer.Tokenizer) (format, error) {
	if isPretokenized(spec) {
		return func(row fields) (example, error) { return encodeTokens(row, tok) }, nil
	}
	e, err := newTextEncoder(spec, tok)
	if spec.Format == preferenceFormat {
		p := preference{completer{textEncoder: e}, err}
		if err == nil {
			p.completer = e.newCompleter()
		}
		return p.encode, nil
	}
	if err != nil {
		return nil, err
	}
	switch spec.Format {
	case "text":
		return e.text, nil
	case "alpaca":
		return e.alpaca, nil
	case "chat":
		if spec.ChatTemplate == "qwen" {
			return e.qwenChat, nil
		}
		c, err := e.newChat()
		return c.encode, err
	case "completion":
		return e.newCompleter().completion, nil
	}
	return nil, fmt.Errorf("the format %q is unknown", spec.Format)
}

func isPretokenized(spec *job.Dataset) bool {
	return spec.Format == "tokens" || spec.Format == "synthetic"
}

// markEOS makes an example's last token its end, if that is the tokenizer's EOS.
func markEOS(out *example, tok *tokenizer.Tokenizer) bool {
	if tok == nil || len(out.IDs) == 0 {
		return false
	}
	last := len(out.IDs) - 1
	if eos, ok := tok.EOSID(); !ok || out.IDs[last] != eos {
		return false
	}
	out.kinds[last] = endToken
	return true
}

// textEncoder holds what the formats that tokenise text have in common.
type textEncoder struct {
	spec *job.Dataset
	tok  *tokenizer.Tokenizer
	eos  []int32 // empty without append_eos
}

func newTextEncoder(spec *job.Dataset, tok *tokenizer.Tokenizer) (textEncoder, error) {
	e := textEncoder{spec: spec, tok: tok}
	if tok == nil {
		return e, fmt.Errorf("the %s format needs a tokenizer, and the model has no tokenizer.json; set the model's tokenizer", spec.Format)
	}
	if spec.AppendEOS {
		id, ok := tok.EOSID()
		if !ok {
			return e, errors.New("the tokenizer names no EOS token; set append_eos = false")
		}
		e.eos = []int32{id}
	}
	return e, nil
}

func (e textEncoder) text(row fields) (example, error) {
	out := example{endless: len(e.eos) == 0}
	text, err := row.text("text")
	if err != nil || text == "" {
		return out, err
	}
	before, _ := e.tok.Affixes()
	out.add(markerToken, before...)
	e.addCompletion(&out, text)
	return out, nil
}

// addCompletion appends supervised text and what ends it. An empty text gets no end.
func (e textEncoder) addCompletion(out *example, text string) {
	ids := e.tok.Encode(text)
	if len(ids) == 0 {
		return
	}
	_, after := e.tok.Affixes()
	out.add(answerToken, append(ids, after...)...)
	e.addEOS(out)
}

func (e textEncoder) addEOS(out *example) {
	if !markEOS(out, e.tok) {
		out.add(endToken, e.eos...)
	}
}
