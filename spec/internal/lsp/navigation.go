package lsp

import (
	"cmp"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/tliron/glsp"
	protocol "github.com/tliron/glsp/protocol_3_16"

	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

func (s *server) definition(_ *glsp.Context, params *protocol.DefinitionParams) (any, error) {
	at := s.spotAt(params.TextDocumentPositionParams)
	if at == nil || at.declaration() == nil {
		return nil, nil
	}
	header := at.declaration().Header
	return protocol.Location{URI: s.uriOf(header.Filename), Range: rangeOf(at.sources[header.Filename], header)}, nil
}

func (s *server) outline(_ *glsp.Context, params *protocol.DocumentSymbolParams) (any, error) {
	doc := read(pathOf(params.TextDocument.URI), s.open)
	if doc == nil {
		return nil, nil
	}
	return doc.symbols(doc.file), nil
}

var symbolKinds = map[*schema.Block]protocol.SymbolKind{
	schema.Variable: protocol.SymbolKindVariable, schema.Test: protocol.SymbolKindClass, schema.Run: protocol.SymbolKindMethod,
}

func (doc *document) symbols(parent *syntax.Block) []protocol.DocumentSymbol {
	symbols := []protocol.DocumentSymbol{}
	for _, attr := range parent.FreeAttrs() {
		symbols = append(symbols, doc.symbol(attr.Name, protocol.SymbolKindConstant, attr.Range, attr.NameRange))
	}
	for _, block := range parent.Blocks {
		symbol := doc.symbol(strings.TrimSpace(block.Schema.Name+" "+block.Name), cmp.Or(symbolKinds[block.Schema], protocol.SymbolKindStruct), block.Range, block.Header)
		symbol.Children = doc.symbols(block)
		symbols = append(symbols, symbol)
	}
	return symbols
}

func (doc *document) symbol(name string, kind protocol.SymbolKind, whole, title hcl.Range) protocol.DocumentSymbol {
	// Clients refuse a title that lies outside the whole, as it can where a block is not closed yet.
	return protocol.DocumentSymbol{Name: name, Kind: kind, Range: rangeOf(doc.text, hcl.RangeOver(whole, title)), SelectionRange: rangeOf(doc.text, title)}
}
