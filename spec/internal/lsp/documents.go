package lsp

import (
	"net/url"
	"path/filepath"
	"strings"

	"github.com/tliron/glsp"
	protocol "github.com/tliron/glsp/protocol_3_16"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/format"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// pathOf is "" for a document that is not a file, and so belongs to no suite.
func pathOf(uri protocol.DocumentUri) string {
	parsed, err := url.Parse(uri)
	if err != nil || parsed.Scheme != "file" {
		return ""
	}
	return filepath.Clean(parsed.Path)
}

func (s *server) uriOf(path string) protocol.DocumentUri {
	if uri, ok := s.uris[path]; ok {
		return uri
	}
	return (&url.URL{Scheme: "file", Path: path}).String()
}

func (s *server) update(uri protocol.DocumentUri, text string) {
	if path := pathOf(uri); syntax.IsSpecName(filepath.Base(path)) {
		s.open[path], s.uris[path] = text, uri
	}
}

func (s *server) didOpen(call *glsp.Context, params *protocol.DidOpenTextDocumentParams) error {
	s.update(params.TextDocument.URI, params.TextDocument.Text)
	return s.publish(call)
}

func (s *server) didChange(call *glsp.Context, params *protocol.DidChangeTextDocumentParams) error {
	for _, change := range params.ContentChanges {
		if whole, ok := change.(protocol.TextDocumentContentChangeEventWhole); ok {
			s.update(params.TextDocument.URI, whole.Text)
		}
	}
	return s.publish(call)
}

func (s *server) didClose(call *glsp.Context, params *protocol.DidCloseTextDocumentParams) error {
	delete(s.open, pathOf(params.TextDocument.URI))
	return s.publish(call)
}

func (s *server) didChangeOnDisk(call *glsp.Context, _ *protocol.DidChangeWatchedFilesParams) error {
	return s.publish(call)
}

func (s *server) format(_ *glsp.Context, params *protocol.DocumentFormattingParams) ([]protocol.TextEdit, error) {
	path := pathOf(params.TextDocument.URI)
	text := []byte(s.open[path])
	formatted := format.Text(path, text, diag.NewCollector(diag.Sources{}))
	if formatted == nil {
		return []protocol.TextEdit{}, nil
	}
	return []protocol.TextEdit{{Range: protocol.Range{End: positionAt(text, len(text))}, NewText: string(formatted)}}, nil
}

// document is an open file, read with its suite.
type document struct {
	text    []byte
	file    *syntax.Block
	suite   *syntax.Suite
	sources diag.Sources
}

// read returns nil for a document that is not open, or too large.
func read(path string, overlay syntax.Overlay) *document {
	if _, open := overlay[path]; !open {
		return nil
	}
	diags := diag.NewCollector(diag.Sources{})
	suite := syntax.Load(syntax.Target{Dir: filepath.Dir(path)}, overlay, diags)
	for _, file := range suite.Files {
		if file.Name == path {
			return &document{text: diags.Sources[path], file: file, suite: suite, sources: diags.Sources}
		}
	}
	return nil
}

func markdown(paragraphs ...string) protocol.MarkupContent {
	return protocol.MarkupContent{Kind: protocol.MarkupKindMarkdown, Value: strings.Join(paragraphs, "\n\n")}
}
