package eval

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// keepSecret has reports hide the text of a sensitive variable's strings and numbers.
func keepSecret(value cty.Value, secrets *diag.Secrets) {
	for _, part := range cty.DeepValues(value) {
		if part.IsKnown() && !part.IsNull() && (part.Type() == cty.String || part.Type() == cty.Number) {
			secrets.Add(label(part))
		}
	}
}

// readsSecret reports whether an expression reads a sensitive variable, or a local made from one.
func (s *scope) readsSecret(expr hcl.Expression) bool {
	return slices.ContainsFunc(expr.Variables(), func(traversal hcl.Traversal) bool {
		ref := syntax.NewRef(traversal)
		return slices.ContainsFunc(s.sensitive, func(secret *syntax.Block) bool {
			return ref.Root() == secret.Schema.Root && (ref.Name() == "" || ref.Name() == secret.Name)
		})
	})
}

// showOf hides a value that was made from a secret, since searching for the secret's text would not find it.
func (s *scope) showOf(expr hcl.Expression, value cty.Value) string {
	if s.readsSecret(expr) {
		return diag.Hidden
	}
	return show(value)
}
