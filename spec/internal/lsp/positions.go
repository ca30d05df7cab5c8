package lsp

import (
	"bytes"
	"unicode/utf16"

	"github.com/hashicorp/hcl/v2"
	protocol "github.com/tliron/glsp/protocol_3_16"
)

// The protocol counts lines from 0, and characters in UTF-16 code units.

func positionAt(text []byte, offset int) protocol.Position {
	before := text[:min(offset, len(text))]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return protocol.Position{
		Line:      protocol.UInteger(bytes.Count(before, []byte("\n"))),
		Character: protocol.UInteger(len(utf16.Encode(bytes.Runes(line)))),
	}
}

func rangeOf(text []byte, r hcl.Range) protocol.Range {
	return protocol.Range{Start: positionAt(text, r.Start.Byte), End: positionAt(text, max(r.Start.Byte, r.End.Byte))}
}

func offsetAt(text []byte, p protocol.Position) int {
	return seek(text, int(p.Line), int(p.Character), utf16.RuneLen)
}

// positionOfColumn converts a diagnostic's place, which counts code points from 1.
func positionOfColumn(text []byte, line, column int) protocol.Position {
	return positionAt(text, seek(text, line-1, column-1, func(rune) int { return 1 }))
}

// seek finds the offset of a place on a line, where width gives the size of a character. It stops at the line's end.
func seek(text []byte, line, units int, width func(rune) int) int {
	lines := bytes.SplitAfterN(text, []byte("\n"), min(line, len(text))+2)
	if line >= len(lines) {
		return len(text)
	}
	start := len(bytes.Join(lines[:line], nil))
	content := bytes.TrimSuffix(lines[line], []byte("\n"))
	for offset, r := range string(content) {
		if units <= 0 {
			return start + offset
		}
		units -= width(r)
	}
	return start + len(content)
}
