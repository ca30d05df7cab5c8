package lint

import (
	"path/filepath"
	"slices"

	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// place identifies a declaration across the suites that include it.
type place struct {
	file   string
	offset int
}

func placeOf(block *syntax.Block) place {
	return place{syntax.Absolute(block.Header.Filename), block.Header.Start.Byte}
}

func unusedDeclaration(p *pass) {
	used := map[place]bool{}
	var candidates []*syntax.Block
	for _, suite := range p.suites {
		for _, file := range suite.Files {
			for _, block := range file.Blocks {
				markUsed(used, suite, block)
			}
		}
		candidates = append(candidates, ownDeclarations(suite)...)
	}
	for _, block := range candidates {
		if !used[placeOf(block)] {
			p.warn(block.Header, "Unused declaration", "Nothing reads %s.", block.Address())
		}
	}
}

func markUsed(used map[place]bool, suite *syntax.Suite, reader *syntax.Block) {
	names := suite.Names
	if reader.Schema == schema.Test {
		names = names.Within(reader)
	}
	for attr := range reader.AllAttrs() {
		for _, ref := range attr.Refs {
			for _, declaration := range names.Reachable(ref) {
				// A variable's own validation is no use of it.
				if declaration != reader {
					used[placeOf(declaration)] = true
				}
			}
		}
	}
}

// ownDeclarations leaves out what other suites may use: included files, and directories without tests.
// It leaves out everything where some text could not be read, since that may hold the use.
func ownDeclarations(suite *syntax.Suite) []*syntax.Block {
	if len(suite.Tests) == 0 || suite.Incomplete || slices.ContainsFunc(suite.Files, hasErrors) {
		return nil
	}
	var declared []*syntax.Block
	for _, root := range schema.Roots {
		declared = append(declared, suite.Names.Sorted(root.Name)...)
	}
	for _, test := range suite.Tests {
		declared = append(declared, test.Children(schema.Model, schema.Dataset)...)
	}
	return slices.DeleteFunc(declared, func(block *syntax.Block) bool { return filepath.Dir(block.Header.Filename) != suite.Dir })
}

func hasErrors(block *syntax.Block) bool {
	return block.Broken || slices.ContainsFunc(block.Blocks, hasErrors) ||
		slices.ContainsFunc(block.Attrs, func(attr *syntax.Attr) bool { return attr.Broken })
}
