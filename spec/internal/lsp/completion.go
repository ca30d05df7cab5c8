package lsp

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tliron/glsp"
	protocol "github.com/tliron/glsp/protocol_3_16"

	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// pathBeingTyped matches such text as "run.sharded.lo" just before the cursor.
var pathBeingTyped = regexp.MustCompile(`(?:[\pL_][\pL\d_-]*\.?)*$`)

func (s *server) complete(_ *glsp.Context, params *protocol.CompletionParams) (any, error) {
	path := pathOf(params.TextDocument.URI)
	doc := read(path, s.open)
	if doc == nil {
		return nil, nil
	}
	offset := offsetAt(doc.text, params.Position)
	c := cursorAfter(doc.text[:offset])
	typed := strings.Split(string(pathBeingTyped.Find(doc.text[bytes.LastIndexByte(doc.text[:offset], '\n')+1:offset])), ".")

	items := completions{}
	switch block := c.block(); {
	case block == nil || c.inComment:
	case c.attrName() == "" && len(c.statement) <= 1 && !c.inString():
		items.addMembers(block)
	case c.attrName() == "" && c.inString() && len(c.statement) > 0 && block.Block(string(c.statement[0].Bytes)) != nil:
		items.addChoices(block.Block(string(c.statement[0].Bytes)).Labels)
	case c.attrName() != "" && block.Attr(c.attrName()) != nil:
		items.addValues(c, block.Attr(c.attrName()), typed[:len(typed)-1], s.namesAt(doc, offset, c))
	}
	return []protocol.CompletionItem(items), nil
}

// namesAt reads a broken suite again without the cursor's line, which may hide the declarations after it.
func (s *server) namesAt(doc *document, offset int, c *cursor) syntax.Namespace {
	start := bytes.LastIndexByte(doc.text[:offset], '\n') + 1
	line, _, _ := bytes.Cut(doc.text[start:], []byte("\n"))
	if doc.file.Broken && bytes.Count(line, []byte("{")) == bytes.Count(line, []byte("}")) {
		mended := maps.Clone(s.open)
		mended[doc.file.Name] = string(doc.text[:start]) + string(doc.text[start+len(line):])
		doc = read(doc.file.Name, mended)
	}
	for _, test := range doc.file.Children(schema.Test) {
		if c.inTest() && test.Name == c.test {
			return doc.suite.Names.Within(test)
		}
	}
	return doc.suite.Names
}

type completions []protocol.CompletionItem

func (items *completions) add(label string, kind protocol.CompletionItemKind, doc string) {
	item := protocol.CompletionItem{Label: label, Kind: &kind}
	if doc != "" {
		item.Documentation = markdown(doc)
	}
	*items = append(*items, item)
}

func (items *completions) addMembers(block *schema.Block) {
	for _, attr := range block.Attrs {
		items.add(attr.Name, protocol.CompletionItemKindProperty, attrHelp(attr))
	}
	for _, nested := range block.Blocks {
		items.add(nested.Name, protocol.CompletionItemKindClass, nested.Doc)
	}
}

func (items *completions) addChoices(choices []string) {
	for _, choice := range choices {
		items.add(choice, protocol.CompletionItemKindEnumMember, "")
	}
}

// addValues offers what can follow path, the words of a reference that are complete.
func (items *completions) addValues(c *cursor, attr *schema.Attr, path []string, names syntax.Namespace) {
	switch {
	case c.inString():
		items.addChoices(attr.Enum)
	case len(path) == 0:
		items.addStarts(attr, c.scope(attr), names)
	case len(path) == 1 && fieldsAfter(path) == nil:
		for _, declaration := range names.Sorted(path[0]) {
			items.add(declaration.Name, protocol.CompletionItemKindReference, "")
		}
	default:
		for _, field := range fieldsAfter(path) {
			items.add(field.Name, protocol.CompletionItemKindField, field.Doc)
		}
	}
}

func (items *completions) addStarts(attr *schema.Attr, scope schema.Scope, names syntax.Namespace) {
	for _, choice := range attr.Enum {
		items.add(strconv.Quote(choice), protocol.CompletionItemKindEnumMember, "")
	}
	if attr.Type == schema.Bool {
		items.add("true", protocol.CompletionItemKindValue, "")
		items.add("false", protocol.CompletionItemKindValue, "")
	}
	for _, target := range attr.Targets {
		for _, declaration := range names.Sorted(target) {
			items.add(declaration.Address(), protocol.CompletionItemKindReference, "")
		}
	}
	for _, root := range schema.Roots {
		if scope.Sees(root) {
			items.add(root.Name, protocol.CompletionItemKindModule, root.Doc)
		}
	}
	if attr.Enum == nil && attr.Targets == nil {
		for _, name := range slices.Sorted(maps.Keys(functions)) {
			items.add(name, protocol.CompletionItemKindFunction, functionHelp(name))
		}
	}
}

// fieldsAfter lists the fixed names that can follow a path, such as a run's results.
func fieldsAfter(path []string) []schema.Field {
	root := schema.FindRoot(path[0])
	if root == nil {
		return nil
	}
	fields, rest := root.Fields, path[1:]
	if root.Members != nil && len(rest) > 0 {
		fields, rest = root.Members, rest[1:]
	}
	for _, name := range rest {
		field := schema.FindField(fields, name)
		if field == nil {
			return nil
		}
		fields = field.Fields
	}
	return fields
}
