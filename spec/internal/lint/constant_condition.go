package lint

import (
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/trainspec/trainspec/spec/internal/eval"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// These functions give an answer before training that may not be their answer after it.
var changingFunctions = []string{"file", "fileexists", "isfinite"}

func constantCondition(p *pass) {
	varies := map[*syntax.Attr]bool{}
	p.eachCase(func(outline eval.Outline) {
		for _, check := range outline.Checks {
			if condition := check.Stated["condition"]; condition.Attr != nil {
				varies[condition.Attr] = varies[condition.Attr] || !condition.Known()
			}
		}
	})
	for condition, varied := range varies {
		syntax.Visit(condition.Expr, func(call *hclsyntax.FunctionCallExpr) {
			varied = varied || slices.Contains(changingFunctions, call.Name)
		})
		if !varied {
			p.warn(condition.Expr.Range(), "The condition is constant", "It is decided before anything trains, so no run can change the verdict.")
		} else if p.comparesWithItself(condition.Expr) {
			p.warn(condition.Expr.Range(), "The condition is constant", "Both of its sides are the same expression.")
		}
	}
}

func (p *pass) comparesWithItself(expr hclsyntax.Expression) bool {
	same := func(a, b hclsyntax.Expression) bool {
		return p.diags.Sources.Text(a.Range()) == p.diags.Sources.Text(b.Range())
	}
	switch expr := expr.(type) {
	case *hclsyntax.BinaryOpExpr:
		return expr.Op != hclsyntax.OpLogicalAnd && expr.Op != hclsyntax.OpLogicalOr && same(expr.LHS, expr.RHS)
	case *hclsyntax.FunctionCallExpr:
		return expr.Name == "allclose" && len(expr.Args) >= 2 && same(expr.Args[0], expr.Args[1])
	}
	return false
}
