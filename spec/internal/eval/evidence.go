package eval

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/settings"
	"github.com/trainspec/trainspec/spec/internal/syntax"
	"github.com/trainspec/trainspec/spec/internal/work"
)

// requireEvidence refuses a check that rests on a result that its run does not have, since anything holds of an empty list.
func (c *Case) requireEvidence(s *scope, check *settings.Values) {
	if condition := check.Block.Attr("condition"); check.Block.Schema == schema.Assert && condition != nil && !condition.Broken {
		lacking := lists.Filter(condition.Refs, func(ref syntax.Ref) bool { return c.whyLacking(s, ref) != "" })
		if len(lacking) == 0 {
			return
		}
		if _, evaluates := s.part(condition.Expr); !evaluates {
			return // that has been reported
		}
		for _, ref := range s.needed(condition.Expr, lacking) {
			s.diags.Errorf(ref.Range(3), "Result not measured", "%s", c.whyLacking(s, ref))
		}
	}
	// Once the runs have finished, comparing them says what they lack.
	for _, side := range []string{"run", "baseline", "candidate"} {
		run, _ := check.Stated[side].Value.(*syntax.Block)
		if run == nil || s.judging || check.Block.Schema.Attr("metrics") == nil {
			continue
		}
		for _, metric := range check.Read().Texts("metrics") {
			if reason := settings.WhyLacking(c.Outline.Runs[run.Name], metric, ""); reason != "" {
				s.diags.Errorf(check.Block.Header, "Result not measured", "Run %q has no %s: %s. Leave it out of metrics.", run.Name, metric, reason)
			}
		}
	}
}

// whyLacking is "" unless the reference is to a result that is sure to be absent or empty.
func (c *Case) whyLacking(s *scope, ref syntax.Ref) string {
	run, result := c.Outline.Runs[ref.Name()], ref.Part(2)
	if ref.Root() != "run" || run == nil || result == "" {
		return ""
	}
	name := result
	if result == "data" && ref.Part(3) != "" {
		name += "." + ref.Part(3)
	}
	value := s.result(ref.Name(), result)
	if s.judging && (!value.IsKnown() || slices.Contains(s.unmeasured[ref.Name()], name)) {
		return "" // reportUnmeasured knows more
	}
	if reason := settings.WhyLacking(run, result, ref.Part(3)); reason != "" {
		return fmt.Sprintf("Run %q has no %s: %s.", ref.Name(), name, reason)
	}
	if s.judging && value.Type().IsListType() && value.LengthInt() == 0 {
		return fmt.Sprintf("Run %q has no value of %s.", ref.Name(), name)
	}
	return ""
}

// needed keeps the references on which a condition surely depends: not those that it guards, or that it only counts.
func (s *scope) needed(condition hclsyntax.Expression, refs []syntax.Ref) []syntax.Ref {
	within := func(expr hclsyntax.Expression) func(syntax.Ref) bool {
		return func(ref syntax.Ref) bool { return expr.Range().Overlaps(ref.Range(1)) }
	}
	spare := func(expr hclsyntax.Expression) { refs = slices.DeleteFunc(refs, within(expr)) }
	is := func(expr hclsyntax.Expression, want cty.Value) bool {
		value, _ := s.part(expr)
		return value.RawEquals(want)
	}
	_ = hclsyntax.Walk(condition, innermostFirst(func(expr hclsyntax.Expression) {
		if !slices.ContainsFunc(refs, within(expr)) {
			return
		}
		switch expr := expr.(type) {
		case *hclsyntax.FunctionCallExpr:
			for _, arg := range expr.Args {
				_, isReference := work.Bare(arg).(*hclsyntax.ScopeTraversalExpr)
				if expr.Name == "try" || expr.Name == "can" || expr.Name == "length" && isReference {
					spare(arg)
				}
			}
		case *hclsyntax.ConditionalExpr:
			if !is(expr.Condition, cty.True) {
				spare(expr.TrueResult)
			}
			if !is(expr.Condition, cty.False) {
				spare(expr.FalseResult)
			}
		case *hclsyntax.BinaryOpExpr:
			// One side that has its evidence may settle it.
			settles := map[*hclsyntax.Operation]cty.Value{hclsyntax.OpLogicalOr: cty.True, hclsyntax.OpLogicalAnd: cty.False}
			for _, side := range []hclsyntax.Expression{expr.LHS, expr.RHS} {
				value, logical := settles[expr.Op]
				if logical && !slices.ContainsFunc(refs, within(side)) && (is(side, value) || value.True() && !is(side, cty.False)) {
					spare(expr)
				}
			}
		}
	}))
	return refs
}

// innermostFirst walks an expression, and sees each part after those within it.
type innermostFirst func(hclsyntax.Expression)

func (innermostFirst) Enter(hclsyntax.Node) hcl.Diagnostics { return nil }

func (see innermostFirst) Exit(node hclsyntax.Node) hcl.Diagnostics {
	if expr, ok := node.(hclsyntax.Expression); ok {
		see(expr)
	}
	return nil
}
