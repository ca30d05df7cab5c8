package funcs

import (
	"errors"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// These are Terraform's, but not in cty's library.
var (
	allTrue     = foldBools("Whether every element is true.", cty.True, cty.Value.And)
	anyTrue     = foldBools("Whether some element is true.", cty.False, cty.Value.Or)
	startsWith  = stringTest("Whether the string starts with the part.", strings.HasPrefix)
	endsWith    = stringTest("Whether the string ends with the part.", strings.HasSuffix)
	strContains = stringTest("Whether the string contains the part.", strings.Contains)

	length = define("The number of elements or characters.", cty.Number,
		func(args []cty.Value) (cty.Value, error) {
			switch value := args[0]; {
			case value.Type() == cty.String:
				return stdlib.Strlen(value)
			case value.CanIterateElements():
				return cty.NumberIntVal(int64(value.LengthInt())), nil
			}
			return cty.NilVal, errors.New("it takes a list, a map or a string")
		}, param("value", cty.DynamicPseudoType))
)

func define(doc string, returns cty.Type, impl func([]cty.Value) (cty.Value, error), params ...function.Parameter) function.Function {
	return function.New(&function.Spec{
		Description: doc,
		Params:      params,
		Type:        function.StaticReturnType(returns),
		Impl:        func(args []cty.Value, _ cty.Type) (cty.Value, error) { return impl(args) },
	})
}

func param(name string, ty cty.Type) function.Parameter {
	return function.Parameter{Name: name, Type: ty}
}

func foldBools(doc string, start cty.Value, combine func(a, b cty.Value) cty.Value) function.Function {
	return define(doc, cty.Bool, func(args []cty.Value) (cty.Value, error) {
		result := start
		for _, element := range args[0].AsValueSlice() {
			if element.IsNull() {
				return cty.NilVal, errors.New("the list holds a null")
			}
			result = combine(result, element)
		}
		return result, nil
	}, param("list", cty.List(cty.Bool)))
}

func stringTest(doc string, test func(s, part string) bool) function.Function {
	return define(doc, cty.Bool, func(args []cty.Value) (cty.Value, error) {
		return cty.BoolVal(test(args[0].AsString(), args[1].AsString())), nil
	}, param("string", cty.String), param("part", cty.String))
}
