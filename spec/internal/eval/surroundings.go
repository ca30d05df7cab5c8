package eval

import (
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// Device is what expressions read as device.*.
type Device struct {
	Kind, Name string
	Count      int
}

// Reads reports whether an expression that Cases evaluates starts with root.
func Reads(suites []*syntax.Suite, root string) bool {
	var blocks []*syntax.Block
	for _, suite := range suites {
		blocks = append(blocks, suite.Tests...)
		for _, declared := range suite.Names {
			blocks = slices.AppendSeq(blocks, maps.Values(declared))
		}
	}
	for _, block := range blocks {
		for attr := range block.AllAttrs() {
			if slices.ContainsFunc(attr.Refs, func(ref syntax.Ref) bool { return ref.Root() == root }) {
				return true
			}
		}
	}
	return false
}

func deviceValue(device *Device) cty.Value {
	if device == nil {
		return cty.ObjectVal(schema.Fill(schema.Device, cty.UnknownVal))
	}
	return cty.ObjectVal(map[string]cty.Value{
		"kind":  cty.StringVal(device.Kind),
		"name":  cty.StringVal(device.Name),
		"count": cty.NumberIntVal(int64(device.Count)),
	})
}

func pythonValue(packages []string) cty.Value {
	if packages == nil {
		return cty.ObjectVal(schema.Fill(schema.Python, cty.UnknownVal))
	}
	set := cty.NewValueSet(cty.String)
	for _, name := range packages {
		set.Add(cty.StringVal(name))
	}
	return cty.ObjectVal(map[string]cty.Value{"packages": cty.SetValFromValueSet(set)})
}
