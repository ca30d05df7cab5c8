package axolotlimport

import (
	"math"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/internal/lists"
)

// block is a block of the spec. Its carry methods move a key of the config into it, under a name of ours.
type block struct{ *hclwrite.Body }

func (b block) add(kind string, labels ...string) block {
	if len(b.Attributes())+len(b.Blocks()) > 0 {
		b.AppendNewline()
	}
	return block{b.AppendNewBlock(kind, labels).Body()}
}

func (b block) has(name string) bool { return b.GetAttribute(name) != nil }

func (b block) setText(name, value string) { b.SetAttributeValue(name, cty.StringVal(value)) }

func (b block) setNumber(name string, value float64) {
	b.SetAttributeValue(name, cty.NumberFloatVal(value))
}

// setExpression takes HCL of our own, never the config's text.
func (b block) setExpression(name, source string) {
	file, _ := hclwrite.ParseConfig([]byte(name+" = "+source), "", hcl.InitialPos)
	b.SetAttributeRaw(name, file.Body().GetAttribute(name).Expr().BuildTokens(nil))
}

func (b block) carryText(name string, from section, key string) {
	if value, ok := from.text(key); ok {
		b.setText(name, value)
	}
}

func (b block) carryChoice(name string, from section, key string, ours map[string]string) {
	if value, ok := from.choice(key, ours); ok {
		b.setText(name, value)
	}
}

func (b block) carryFlag(name string, from section, key string) {
	if value, ok := take[bool](from, key, "true or false"); ok {
		b.SetAttributeValue(name, cty.BoolVal(value))
	}
}

func (b block) carryNames(name string, from section, key string) {
	names, ok := take[[]string](from, key, "a list of names")
	if ok && len(names) > 0 {
		b.setNames(name, names...)
	}
}

func (b block) setNames(name string, names ...string) {
	values := lists.Map(names, cty.StringVal)
	b.SetAttributeValue(name, cty.ListVal(values))
}

// numberKind is the numbers that a setting of ours takes.
type numberKind struct {
	description string
	fits        func(float64) bool
}

var (
	amount = numberKind{"a number of 0 or more", func(float64) bool { return true }}
	whole  = numberKind{"a whole number", func(x float64) bool { return x == math.Trunc(x) }}
	count  = numberKind{"a whole number above 0", func(x float64) bool { return x >= 1 && x == math.Trunc(x) }}
	share  = numberKind{"a share below 1", func(x float64) bool { return x < 1 }}

	positive = numberKind{"a number above 0", func(x float64) bool { return x > 0 }}
	minority = numberKind{"a share below 0.5", func(x float64) bool { return x < 0.5 }}
)

func (b block) carryNumber(name string, from section, key string, kind numberKind) {
	if value, ok := from.number(key, kind); ok {
		b.setNumber(name, value)
	}
}

// carryNumbers is for keys whose names are ours too.
func (b block) carryNumbers(from section, kind numberKind, keys ...string) {
	for _, key := range keys {
		b.carryNumber(key, from, key, kind)
	}
}
