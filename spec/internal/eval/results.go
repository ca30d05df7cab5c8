package eval

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/funcs"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// Results holds each finished run's results, as the JSON report writes them. One that is absent was not measured.
type Results map[string]json.RawMessage

// decodedRun is a finished run as expressions read it.
type decodedRun struct {
	text      json.RawMessage
	reference cty.Value
	// unmeasured names the results that its trainer did not give.
	unmeasured []string
}

// scopeAfter is the case's scope once some runs have finished.
func (c *Case) scopeAfter(finished Results) *scope {
	diags := diag.NewCollector(c.test.base.diags.Sources)
	unmeasured := map[string][]string{}
	s := c.test.scope(c.point, func(run *syntax.Block) cty.Value {
		if finished[run.Name] == nil {
			return c.test.awaited(run)
		}
		decoded := c.test.decoded[run]
		if !bytes.Equal(decoded.text, finished[run.Name]) {
			var err error
			if decoded, err = decodeRun(run, finished[run.Name]); err != nil {
				diags.Errorf(run.Header, "Cannot read the run's results", "%v.", err)
			} else {
				c.test.decoded[run] = decoded
			}
		}
		unmeasured[run.Name] = decoded.unmeasured
		return decoded.reference
	}, diags)
	s.judging, s.unmeasured, s.moved = true, unmeasured, c.moved
	if c.ctx != nil {
		s.ctx = c.ctx
	}
	return s
}

func decodeRun(run *syntax.Block, text json.RawMessage) (decodedRun, error) {
	decoded := decodedRun{text: text}
	var plain map[string]any
	err := json.Unmarshal(text, &plain)
	results := map[string]cty.Value{}
	for name, unknown := range awaitedResults {
		if results[name] = fromPlain(unknown.Type(), plain[name]); plain[name] == nil {
			decoded.unmeasured = append(decoded.unmeasured, name)
		}
	}
	figures, _ := plain["data"].(map[string]any)
	for name := range results["data"].Type().AttributeTypes() {
		if figures != nil && figures[name] == nil {
			decoded.unmeasured = append(decoded.unmeasured, "data."+name)
		}
	}
	decoded.reference = reference(run, results)
	return decoded, err
}

// Reads reports whether an expression of the case may read a result of a run, such as "loss", or with "metric" one of its tags.
// Results may leave the lists that none reads empty, which saves time where they are long.
func (c *Case) Reads(run string, result ...string) bool {
	for attr := range c.test.block.AllAttrs() {
		for _, ref := range attr.Refs {
			rest := ref.Path[min(2, len(ref.Path)):]
			namesRun := attr.Schema.Targets != nil && len(rest) == 0 && attr.Expr.Range() == ref.Traversal.SourceRange()
			shared := min(len(rest), len(result))
			if ref.Root() == "run" && !namesRun && (ref.Name() == "" || ref.Name() == run) && slices.Equal(rest[:shared], result[:shared]) {
				return true
			}
		}
	}
	return false
}

// fromPlain converts decoded JSON to a type of the schema. What is absent is unknown.
func fromPlain(ty cty.Type, plain any) cty.Value {
	list, _ := plain.([]any)
	object, _ := plain.(map[string]any)
	parts := map[string]cty.Value{}
	switch {
	case plain == nil:
		return cty.UnknownVal(ty)
	case ty.IsListType() && len(list) == 0:
		return cty.ListValEmpty(ty.ElementType())
	case ty.IsListType():
		elements := make([]cty.Value, len(list))
		for i, element := range list {
			elements[i] = fromPlain(ty.ElementType(), element)
		}
		return cty.ListVal(elements)
	case ty.IsMapType() && len(object) == 0:
		return cty.MapValEmpty(ty.ElementType())
	case ty.IsMapType():
		for key, element := range object {
			parts[key] = fromPlain(ty.ElementType(), element)
		}
		return cty.MapVal(parts)
	case ty.IsObjectType():
		for name, attrType := range ty.AttributeTypes() {
			parts[name] = fromPlain(attrType, object[name])
		}
		return cty.ObjectVal(parts)
	case ty == cty.Number:
		if x, ok := plain.(float64); ok {
			return funcs.Number(x)
		}
		// NaN and the infinities arrive as strings, which ParseFloat reads as it does digits.
		if x, err := strconv.ParseFloat(fmt.Sprint(plain), 64); err == nil {
			return funcs.Number(x)
		}
		return cty.UnknownVal(ty)
	}
	return cty.StringVal(fmt.Sprint(plain))
}
