package funcs

import (
	"fmt"
	"strings"

	"github.com/zclconf/go-cty/cty/function"
)

// Signature writes a call with the names of its parameters.
func Signature(name string, f function.Function) string {
	var params []string
	for _, p := range f.Params() {
		params = append(params, p.Name)
	}
	if rest := f.VarParam(); rest != nil {
		params = append(params, rest.Name+"...")
	}
	return fmt.Sprintf("%s(%s)", name, strings.Join(params, ", "))
}
