package device

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

// text is a StableHLO module whose main calls each launch's, in order.
func (c *chain) text(whole launched) []byte {
	var module, body bytes.Buffer
	module.WriteString("module @linked {\n")

	values := map[*Array]string{} // each array's latest contents
	count := 0
	define := func(list []*Array) string {
		names := make([]string, len(list))
		for i, a := range list {
			count++
			names[i] = fmt.Sprintf("%%v%d", count)
			values[a] = names[i]
		}
		return strings.Join(names, ", ")
	}
	use := func(list []*Array) string { return describe(list, func(a *Array) string { return values[a] }) }
	types := func(list []*Array) string {
		return describe(list, func(a *Array) string { return tracing.TypeText(a.Shape) })
	}

	parameters := describe(slices.Concat(whole.inputs, whole.updates), func(a *Array) string {
		parameter := define([]*Array{a}) + ": " + tracing.TypeText(a.Shape)
		if i := slices.Index(whole.updates, a); i >= 0 {
			parameter += fmt.Sprintf(" {%s = %d : i32}", tracing.AliasAttribute, i)
		}
		return parameter
	})
	prefixes := map[*program]string{}
	for _, l := range c.launches {
		if prefixes[l.program] == "" {
			prefixes[l.program] = fmt.Sprintf("@part%d_", len(prefixes))
			module.WriteString(l.functions(prefixes[l.program]))
		}
		// Behind a barrier, XLA neither shares work between launches, which would undo
		// gradient checkpointing, nor drops the rounding of what one hands the next.
		if len(l.inputs) > 0 {
			operands := use(l.inputs)
			fmt.Fprintf(&body, "%s = stablehlo.optimization_barrier %s : %s\n", define(l.inputs), operands, types(l.inputs))
		}
		operands, results := slices.Concat(l.inputs, l.updates), slices.Concat(l.updates, l.outputs)
		call := fmt.Sprintf("func.call %smain(%s) : (%s) -> (%s)", prefixes[l.program], use(operands), types(operands), types(results))
		fmt.Fprintf(&body, "%s = %s\n", define(results), call)
	}
	results := slices.Concat(whole.updates, whole.outputs)
	fmt.Fprintf(&module, "func.func @main(%s) -> (%s) {\n%sreturn %s : %[2]s\n}\n}\n", parameters, types(results), &body, use(results))
	return module.Bytes()
}

func describe(list []*Array, each func(*Array) string) string {
	return strings.Join(lists.Map(list, each), ", ")
}

// functions is the inside of a program's module, with a prefix in place of the @ of each name.
func (p *program) functions(prefix string) string {
	inside := p.text[bytes.Index(p.text, []byte("func.func")):bytes.LastIndexByte(p.text, '}')]
	return strings.NewReplacer("func.func @", "func.func private "+prefix, "@", prefix).Replace(string(inside))
}
