package lsp

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	protocol "github.com/tliron/glsp/protocol_3_16"

	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// spot is a place in a document, with the innermost block, attribute and reference that hold it.
type spot struct {
	*document
	offset int
	names  syntax.Namespace
	block  *syntax.Block
	attr   *syntax.Attr
	ref    *syntax.Ref
}

func (s *server) spotAt(params protocol.TextDocumentPositionParams) *spot {
	doc := read(pathOf(params.TextDocument.URI), s.open)
	if doc == nil {
		return nil
	}
	at := &spot{document: doc, offset: offsetAt(doc.text, params.Position), names: doc.suite.Names}
	at.descend(doc.file)
	return at
}

func (at *spot) descend(block *syntax.Block) {
	at.block = block
	if block.Schema == schema.Test {
		at.names = at.names.Within(block)
	}
	for _, child := range block.Blocks {
		if touches(child.Range, at.offset) {
			at.descend(child)
		}
	}
	for _, attr := range block.Attrs {
		if !touches(attr.Range, at.offset) {
			continue
		}
		at.attr = attr
		if i := slices.IndexFunc(attr.Refs, func(ref syntax.Ref) bool { return touches(ref.Traversal.SourceRange(), at.offset) }); i >= 0 {
			at.ref = &attr.Refs[i]
		}
	}
}

// declaration is what the reference names, or nil.
func (at *spot) declaration() *syntax.Block {
	if at.ref == nil {
		return nil
	}
	return at.names[at.ref.Root()][at.ref.Name()]
}

// touches counts a cursor just after the last character as inside.
func touches(r hcl.Range, offset int) bool {
	return !r.Empty() && r.Start.Byte <= offset && offset <= r.End.Byte
}
