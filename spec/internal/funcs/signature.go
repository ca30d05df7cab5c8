package funcs

import (
	"fmt"
	"strings"

	"github.com/zclconf/go-cty/cty/function"

	"github.com/trainspec/trainspec/internal/lists"
)

// Signature writes a call with the names of its parameters.
func Signature(name string, f function.Function) string {
	params := lists.Map(f.Params(), func(p function.Parameter) string { return p.Name })
	if rest := f.VarParam(); rest != nil {
		params = append(params, rest.Name+"...")
	}
	return fmt.Sprintf("%s(%s)", name, strings.Join(params, ", "))
}
