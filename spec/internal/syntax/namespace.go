package syntax

import (
	"maps"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/schema"
)

// Namespace holds declarations by root and name. A local or an axis stands as a block of that one attribute.
type Namespace map[string]map[string]*Block

// Names lists what is declared under a root, sorted.
func (n Namespace) Names(root string) []string { return slices.Sorted(maps.Keys(n[root])) }

// Sorted lists the declarations under a root, by name.
func (n Namespace) Sorted(root string) []*Block {
	return lists.Map(n.Names(root), func(name string) *Block { return n[root][name] })
}

// Reachable lists what a reference can read: one declaration, or all under its root if the name is computed.
func (n Namespace) Reachable(ref Ref) []*Block {
	if ref.Name() == "" {
		return n.Sorted(ref.Root())
	}
	if block := n[ref.Root()][ref.Name()]; block != nil {
		return []*Block{block}
	}
	return nil
}

// Within is the namespace inside a test, whose own declarations hide the suite's.
func (n Namespace) Within(test *Block) Namespace {
	inner := Namespace{}
	for root, blocks := range n {
		inner[root] = maps.Clone(blocks)
	}
	for _, block := range slices.Backward(declarations(test)) {
		inner.put(block.Schema.Root, block)
	}
	return inner
}

func (n Namespace) put(root string, block *Block) {
	if n[root] == nil {
		n[root] = map[string]*Block{}
	}
	n[root][block.Name] = block
}

// declare adds blocks, and reports those whose names are taken. Several matrices may share an axis.
func (n Namespace) declare(blocks []*Block, diags *diag.Collector) {
	for _, block := range blocks {
		root := block.Schema.Root
		first := n[root][block.Name]
		if first == nil {
			n.put(root, block)
		} else if root != schema.Matrix.Root {
			diags.Errorf(block.Header, "Duplicate name", "%q is already declared at %s:%d.", block.Name, first.Header.Filename, first.Header.Start.Line)
		}
	}
}

// declarations lists what a file or a test declares.
func declarations(parent *Block) []*Block {
	var declared []*Block
	for _, block := range parent.Blocks {
		if block.Schema.Labelled && block.Schema.Root != "" {
			declared = append(declared, block)
		}
		for _, attr := range block.FreeAttrs() {
			declared = append(declared, &Block{Schema: block.Schema, Name: attr.Name, Header: attr.NameRange, Range: attr.Range, Attrs: []*Attr{attr}})
		}
	}
	return declared
}
