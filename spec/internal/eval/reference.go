package eval

import (
	"maps"
	"reflect"

	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// Every reference is an object of one type, so that a conditional can choose between any two.
// It holds its block and a run's results, which are null for other blocks.
const blockKey = "(declaration)"

var (
	blockType = cty.Capsule("declaration", reflect.TypeFor[syntax.Block]())

	noResults      = schema.Fill(schema.Results, cty.NullVal)
	awaitedResults = schema.Fill(schema.Results, func(ty cty.Type) cty.Value { return cty.UnknownVal(ty).RefineNotNull() })
)

func reference(block *syntax.Block, results map[string]cty.Value) cty.Value {
	attrs := maps.Clone(results)
	attrs[blockKey] = cty.CapsuleVal(blockType, block)
	return cty.ObjectVal(attrs)
}

// referent is the block that a value refers to, or nil.
func referent(value cty.Value) *syntax.Block {
	if !value.IsKnown() || value.IsNull() || !value.Type().IsObjectType() || !value.Type().HasAttribute(blockKey) {
		return nil
	}
	if held := value.GetAttr(blockKey); held.IsKnown() && !held.IsNull() && held.Type() == blockType {
		return held.EncapsulatedValue().(*syntax.Block)
	}
	return nil
}
