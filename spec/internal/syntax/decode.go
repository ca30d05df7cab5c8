package syntax

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/schema"
)

// decoder matches HCL's tree to the schema. What does not match is reported and left out,
// so an unknown block silences the errors beneath it.
type decoder struct {
	diags  *diag.Collector
	inTest bool
}

// body fills block. Its expressions see scope, unless they ask for another.
func (d decoder) body(block *Block, body *hclsyntax.Body, scope schema.Scope) {
	attrs := slices.SortedFunc(maps.Values(body.Attributes), func(a, b *hclsyntax.Attribute) int {
		return cmp.Compare(a.SrcRange.Start.Byte, b.SrcRange.Start.Byte)
	})
	for _, source := range attrs {
		if attr := d.attr(block.Schema, source); attr != nil {
			attr.Scope = scope.Enter(attr.Schema.Reads, d.inTest)
			block.Attrs = append(block.Attrs, attr)
		} else {
			block.Broken = true
		}
	}
	for _, source := range body.Blocks {
		if child := d.block(block, source, scope); child != nil {
			block.Blocks = append(block.Blocks, child)
		} else {
			block.Broken = true
		}
	}
}

func (d decoder) attr(parent *schema.Block, source *hclsyntax.Attribute) *Attr {
	kind := parent.Attr(source.Name)
	switch {
	case kind == nil && parent.Block(source.Name) != nil:
		d.diags.Errorf(source.NameRange, "Block written as a setting", "%q is a block. Write it without the equals sign.", source.Name)
	case kind == nil:
		d.diags.Errorf(source.NameRange, "Unknown setting", "%s has no setting %q.%s", describe(parent), source.Name, hint(parent, source.Name))
	default:
		attr := &Attr{Schema: kind, Name: source.Name, Expr: source.Expr, Range: source.SrcRange, NameRange: source.NameRange}
		if kind.Type != schema.TypeName {
			attr.Refs = lists.Map(source.Expr.Variables(), NewRef)
		}
		return attr
	}
	return nil
}

func (d decoder) block(parent *Block, source *hclsyntax.Block, scope schema.Scope) *Block {
	kind := parent.Schema.Block(source.Type)
	if !d.fits(parent, kind, source) {
		return nil
	}
	block := &Block{Schema: kind, Header: source.DefRange(), Range: source.Range()}
	if kind.Labelled {
		block.Name = source.Labels[0]
	}
	d.inTest = d.inTest || kind == schema.Test
	d.body(block, source.Body, scope.Enter(kind.Reads, d.inTest))
	return block
}

// fits reports whether the block's header is right for its place.
func (d decoder) fits(parent *Block, kind *schema.Block, source *hclsyntax.Block) bool {
	switch name := source.Type; {
	case kind == nil && parent.Schema.Attr(name) != nil:
		d.diags.Errorf(source.TypeRange, "Setting written as a block", "%q is not a block here. Write %s = VALUE.", name, name)
	case kind == nil:
		d.diags.Errorf(source.TypeRange, "Unknown block", "%s holds no block %q.%s", describe(parent.Schema), name, hint(parent.Schema, name))
	case kind.Labelled && (len(source.Labels) != 1 || source.Labels[0] == ""):
		d.diags.Errorf(source.DefRange(), "Block needs one name", "Write %s \"NAME\" { ... }.", name)
	case kind.Labels != nil && !slices.Contains(kind.Labels, source.Labels[0]):
		d.diags.Errorf(source.LabelRanges[0], "Unknown "+name, "There is no %s %q.%s", name, source.Labels[0], diag.Suggest(source.Labels[0], kind.Labels))
	case !kind.Labelled && len(source.Labels) > 0:
		d.diags.Errorf(source.DefRange(), "Block takes no name", "Write %s { ... }.", name)
	case !kind.Labelled && !kind.Repeats && len(parent.Children(kind)) > 0:
		d.diags.Errorf(source.TypeRange, "Duplicate block", "There is already a %s block on line %d.", name, parent.Children(kind)[0].Header.Start.Line)
	default:
		return true
	}
	return false
}

func describe(kind *schema.Block) string {
	if kind == schema.File {
		return "The top level"
	}
	return fmt.Sprintf("The %s block", kind.Name)
}

// hint says where a misplaced name belongs, or else what it may be a slip for.
func hint(parent *schema.Block, name string) string {
	if ours, foreign := schema.ForeignNames[name]; foreign && (parent == schema.Run || parent == schema.Recipe) {
		return fmt.Sprintf(" Here it is %s.", ours)
	}
	for _, child := range parent.Blocks {
		if slices.Contains(child.Names(), name) {
			return fmt.Sprintf(" It belongs in a block such as %s { ... }.", child.Name)
		}
	}
	return diag.Suggest(name, parent.Names())
}
