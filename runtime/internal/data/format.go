package data

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/trainspec/trainspec/runtime/internal/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

// format turns a row into tokens and labels. It is safe for concurrent use.
type format func(row fields) (Sample, error)

func newFormat(spec *job.Dataset, tok *tokenizer.Tokenizer) (format, error) {
	if spec.Format == "tokens" || spec.Format == "synthetic" {
		return encodeTokens, nil
	}
	if tok == nil {
		return nil, fmt.Errorf("the %s format needs a tokenizer, and the model has no tokenizer.json; set the model's tokenizer", spec.Format)
	}
	e := textEncoder{tok: tok}
	if spec.AppendEOS {
		id, ok := tok.EOSID()
		if !ok {
			return nil, errors.New("the tokenizer names no EOS token; set append_eos = false")
		}
		e.eos = []int32{id}
	}
	switch spec.Format {
	case "text":
		return e.text, nil
	case "alpaca":
		return e.alpaca, nil
	case "chat":
		return e.chatFormat(spec.ChatTemplate)
	}
	return nil, fmt.Errorf("the format %q is unknown", spec.Format)
}

// add appends tokens, as targets or not.
func (s *Sample) add(supervised bool, ids ...int32) {
	s.IDs = append(s.IDs, ids...)
	for _, id := range ids {
		if !supervised {
			id = Ignore
		}
		s.Labels = append(s.Labels, id)
	}
}

// textEncoder holds what the formats that tokenise text have in common.
type textEncoder struct {
	tok *tokenizer.Tokenizer
	eos []int32 // empty without append_eos
}

func (e textEncoder) text(row fields) (Sample, error) {
	var s Sample
	text, err := row.text("text")
	if err != nil || text == "" {
		return s, err
	}
	before, _ := e.tok.Affixes()
	s.add(true, before...)
	e.addCompletion(&s, text)
	return s, nil
}

// addCompletion appends supervised text and what ends it. An empty text gets no end.
func (e textEncoder) addCompletion(s *Sample, text string) {
	ids := e.tok.Encode(text)
	if len(ids) == 0 {
		return
	}
	_, after := e.tok.Affixes()
	s.add(true, append(ids, after...)...)
	e.addEOS(s)
}

func (e textEncoder) addEOS(s *Sample) {
	if len(e.eos) > 0 && (len(s.IDs) == 0 || s.IDs[len(s.IDs)-1] != e.eos[0]) {
		s.add(true, e.eos...)
	}
}

// Stanford Alpaca's prompts, which axolotl uses too.
const (
	alpacaPrompt = "Below is an instruction that describes a task. " +
		"Write a response that appropriately completes the request.\n\n### Instruction:\n%s\n\n### Response:\n"
	alpacaPromptWithInput = "Below is an instruction that describes a task, paired with an input that provides further context. " +
		"Write a response that appropriately completes the request.\n\n### Instruction:\n%s\n\n### Input:\n%s\n\n### Response:\n"
)

// alpaca tokenises the prompt and the output separately, so that no token spans both.
func (e textEncoder) alpaca(row fields) (Sample, error) {
	var s Sample
	instruction, instructionErr := row.text("instruction")
	output, outputErr := row.text("output")
	var input string
	var inputErr error
	if row.has("input") {
		input, inputErr = row.text("input")
	}
	if err := cmp.Or(instructionErr, inputErr, outputErr); err != nil {
		return s, err
	}
	prompt := fmt.Sprintf(alpacaPrompt, instruction)
	if input != "" {
		prompt = fmt.Sprintf(alpacaPromptWithInput, instruction, input)
	}
	before, _ := e.tok.Affixes()
	s.add(false, before...)
	s.add(false, e.tok.Encode(prompt)...)
	e.addCompletion(&s, output)
	return s, nil
}
