package data

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

const excerptChars = 100

// Decode is Step for people to read.
func (p *Plan) Decode(step int) job.Batch {
	batch := job.Batch{Step: step + 1}
	for _, row := range p.Step(step) {
		var samples []job.Sample
		for _, s := range row {
			samples = append(samples, job.Sample{Index: s.Index, Spans: spans(p.tok, s)})
		}
		batch.Rows = append(batch.Rows, samples)
	}
	return batch
}

func spans(tok *tokenizer.Tokenizer, s Sample) []job.Span {
	decode := decoderFor(tok, s.IDs)
	var spans []job.Span
	for start, end := 0, 0; start < len(s.IDs); start = end {
		supervised := s.Labels[start] != Ignore
		for end < len(s.IDs) && (s.Labels[end] != Ignore) == supervised {
			end++
		}
		spans = append(spans, job.Span{Text: decode(s.IDs[start:end]), Tokens: end - start, Supervised: supervised})
	}
	return spans
}

// excerpt is a row's text around one of its tokens.
func excerpt(tok *tokenizer.Tokenizer, ids []int32, at int) string {
	decode := decoderFor(tok, ids)
	chars := []rune(decode(ids))
	start := max(0, min(utf8.RuneCountInString(decode(ids[:at]))-excerptChars/2, len(chars)-excerptChars))
	end := min(start+excerptChars, len(chars))
	text := string(chars[start:end])
	if start > 0 {
		text = "…" + text
	}
	if end < len(chars) {
		text += "…"
	}
	return text
}

// decoderFor spells out the ids of a row that the tokenizer, if there is one, cannot have made.
func decoderFor(tok *tokenizer.Tokenizer, row []int32) func([]int32) string {
	if tok != nil && !slices.ContainsFunc(row, func(id int32) bool { return int(id) >= tok.VocabSize() }) {
		return tok.Decode
	}
	return func(ids []int32) string {
		var text strings.Builder
		for _, id := range ids {
			fmt.Fprintf(&text, "[%d]", id)
		}
		return text.String()
	}
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
