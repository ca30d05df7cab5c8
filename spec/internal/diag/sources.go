package diag

import (
	"bytes"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
)

const (
	maxSnippetLines = 8
	maxSnippetWidth = 240
)

// Sources holds the text of each file, by name.
type Sources map[string][]byte

// Text is the source of a range.
func (s Sources) Text(r hcl.Range) string {
	return string(r.SliceBytes(s[r.Filename]))
}

// Locate turns a range into a location with its snippet.
func (s Sources) Locate(r hcl.Range) *Location {
	text := s[r.Filename]
	start := min(r.Start.Byte, len(text))
	end := min(max(r.End.Byte, start), len(text))
	if end > start && text[end-1] == '\n' {
		end--
	}
	at := &Location{
		File:      r.Filename,
		Line:      r.Start.Line,
		Column:    column(text, start),
		EndLine:   r.Start.Line + bytes.Count(text[start:end], []byte("\n")),
		EndColumn: column(text, end),
	}
	for line := range bytes.SplitSeq(text[lineStart(text, start):], []byte("\n")) {
		at.Snippet = append(at.Snippet, Shorten(string(line), maxSnippetWidth))
		if len(at.Snippet) == min(at.EndLine-at.Line+1, maxSnippetLines) {
			break
		}
	}
	return at
}

func lineStart(text []byte, offset int) int {
	return bytes.LastIndexByte(text[:offset], '\n') + 1
}

func column(text []byte, offset int) int {
	return utf8.RuneCount(text[lineStart(text, offset):offset]) + 1
}
