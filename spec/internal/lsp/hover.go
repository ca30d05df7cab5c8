package lsp

import (
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/tliron/glsp"
	protocol "github.com/tliron/glsp/protocol_3_16"
	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/docs/rules"
	"github.com/trainspec/trainspec/spec/internal/funcs"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

func (s *server) hover(_ *glsp.Context, params *protocol.HoverParams) (*protocol.Hover, error) {
	at := s.spotAt(params.TextDocumentPositionParams)
	if at == nil {
		return nil, nil
	}
	help, span := at.help()
	if help == "" {
		return nil, nil
	}
	return &protocol.Hover{Contents: markdown(help), Range: new(rangeOf(at.text, span))}, nil
}

func (at *spot) help() (help string, span hcl.Range) {
	switch {
	case at.ref != nil:
		return at.refHelp()
	case at.attr == nil && touches(at.block.Header, at.offset):
		return at.block.Schema.Doc, at.block.Header
	case at.attr == nil:
		return "", span
	case touches(at.attr.NameRange, at.offset):
		return attrHelp(at.attr.Schema), at.attr.NameRange
	}
	syntax.Visit(at.attr.Expr, func(call *hclsyntax.FunctionCallExpr) {
		if touches(call.NameRange, at.offset) {
			help, span = functionHelp(call.Name), call.NameRange
		}
	})
	syntax.Visit(at.attr.Expr, func(text *hclsyntax.LiteralValueExpr) {
		if at.block.Schema == schema.Audit && text.Val.Type() == cty.String && touches(text.SrcRange, at.offset) {
			name, _, _ := strings.Cut(text.Val.AsString(), ":")
			help, span = rules.Text(name), text.SrcRange
		}
	})
	return help, span
}

func (at *spot) refHelp() (string, hcl.Range) {
	words := 1
	for words < len(at.ref.Path) && !touches(at.ref.Range(words), at.offset) {
		words++
	}
	if field := schema.FindField(fieldsAfter(at.ref.Path[:max(1, words-1)]), at.ref.Path[words-1]); field != nil {
		return fmt.Sprintf("`%s`: %s\n\n%s", field.Name, field.Holds(), field.Doc), at.ref.Range(words)
	}
	if declaration := at.declaration(); declaration != nil {
		source := strings.Join(at.sources.Locate(declaration.Range).Snippet, "\n")
		return "````hcl\n" + source + "\n````", at.ref.Range(2)
	}
	return "", hcl.Range{}
}

func attrHelp(attr *schema.Attr) string {
	return fmt.Sprintf("%s\n\nTakes %s.\n\nDefault: %s.", attr.Meaning(), attr.Takes(), attr.Fallback())
}

var functions = funcs.For("")

func functionHelp(name string) string {
	f, exists := functions[name]
	if !exists {
		return ""
	}
	return fmt.Sprintf("`%s`\n\n%s", funcs.Signature(name, f), f.Description())
}
