// Package syntax reads spec files into trees that match the schema, and checks the names that they use.
package syntax

import (
	"iter"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec/internal/schema"
)

// Block is a block, or the top level of a file, with its contents in source order.
type Block struct {
	Schema *schema.Block
	Name   string
	// Header spans the keyword and the name, and Range the whole block.
	Header, Range hcl.Range
	Attrs         []*Attr
	Blocks        []*Block
	// Broken blocks had an error reported, so they may lack something that their author meant to state.
	Broken bool
}

// Attr is an attribute.
type Attr struct {
	Schema *schema.Attr
	Name   string
	Expr   hclsyntax.Expression
	// Range spans the name and the value.
	Range, NameRange hcl.Range
	Scope            schema.Scope
	Refs             []Ref
	// Broken attributes had an error reported, and are not evaluated.
	Broken bool
}

// Attr finds an attribute by name, or returns nil.
func (b *Block) Attr(name string) *Attr {
	return lists.Find(b.Attrs, func(attr *Attr) bool { return attr.Name == name })
}

// FreeAttrs lists the attributes whose names the user chose: locals and axes.
func (b *Block) FreeAttrs() []*Attr {
	return lists.Filter(b.Attrs, func(attr *Attr) bool { return attr.Schema == b.Schema.Free })
}

// Children lists the nested blocks of the given kinds.
func (b *Block) Children(kinds ...*schema.Block) []*Block {
	return lists.Filter(b.Blocks, func(child *Block) bool { return slices.Contains(kinds, child.Schema) })
}

// AllAttrs yields the attributes of the block and of every block within it.
func (b *Block) AllAttrs() iter.Seq[*Attr] {
	return func(yield func(*Attr) bool) { b.walk(yield) }
}

func (b *Block) walk(yield func(*Attr) bool) bool {
	for _, attr := range b.Attrs {
		if !yield(attr) {
			return false
		}
	}
	for _, child := range b.Blocks {
		if !child.walk(yield) {
			return false
		}
	}
	return true
}

// MayReadResults reports whether an expression in the block can depend on how a run turns out.
func (b *Block) MayReadResults(run *Block) bool {
	for attr := range b.AllAttrs() {
		if attr.MayReadResults(run) {
			return true
		}
	}
	return false
}

// MayReadResults reports whether the attribute can depend on how a run turns out. Extending the run does not.
func (a *Attr) MayReadResults(run *Block) bool {
	return slices.ContainsFunc(a.Refs, func(ref Ref) bool {
		// A computed name, as in run[case.side], can be that of any run but the one that states it.
		named := ref.Name() == run.Name || ref.Name() == "" && !run.Range.Overlaps(a.Range)
		return ref.Root() == run.Schema.Root && named && (a.Name != "extends" || len(ref.Path) > 2)
	})
}

// Address is how expressions refer to the block, such as "model.tiny".
func (b *Block) Address() string { return b.Schema.Root + "." + b.Name }
