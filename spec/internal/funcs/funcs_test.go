package funcs

import (
	"math"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

func evaluate(t *testing.T, source string) (cty.Value, hcl.Diagnostics) {
	t.Helper()
	expr, problems := hclsyntax.ParseExpression([]byte(source), "", hcl.InitialPos)
	if problems != nil {
		t.Fatal(problems)
	}
	return expr.Value(&hcl.EvalContext{Functions: For("."), Variables: map[string]cty.Value{
		"nan": Number(math.NaN()), "inf": Number(math.Inf(1)), "rate": Number(1e-5), "unmeasured": cty.UnknownVal(cty.List(cty.Number)),
	}})
}

// The statistics' values are those of Python's statistics module.
func TestTruths(t *testing.T) {
	for _, source := range []string{
		"first([3, 1]) == 3 && last([3, 1]) == 1",
		"head([1, 2, 3], 2) == tolist([1, 2]) && tail([1, 2, 3], 9) == tolist([1, 2, 3]) && length(tail([1], 0)) == 0",
		"min([3, 1, 2]) == 1 && max(3, 1, [7]) == 7 && sum([]) == 0",
		"mean([1, 2, 6]) == 3 && median([9, 1, 4]) == 4 && median([9, 1, 4, 2]) == 3",
		"abs(stddev([2, 4, 4, 4, 5, 5, 7, 9]) - 2.138089935299395) < 1e-14",
		"abs(slope([5, 3, 4, 1]) + 1.1) < 1e-14",
		"allclose([1, 2], [1, 2.01], 0.01, 0) && !allclose([1, 2], [1, 2.1], 0.01, 0) && !allclose([1], [1, 1], 1, 1) && !allclose(1, inf, 1, 1)",
		"isfinite([1, 2]) && !isfinite([1, nan]) && !isfinite(inf) && !isfinite(nan)",
		"rate == 1e-5 && rate <= 0.00001",
		`length("né") == 2 && length({ a = 1 }) == 1 && alltrue([]) && !anytrue([false]) && startswith("ab", "a")`,
		`fileexists("funcs.go") && !fileexists("nothing") && strcontains(file("funcs.go"), "package funcs")`,
	} {
		if value, problems := evaluate(t, source); problems != nil || !value.RawEquals(cty.True) {
			t.Errorf("%s is %#v: %v", source, value, problems)
		}
	}
}

func TestNaNNeverDecides(t *testing.T) {
	for _, source := range []string{
		"min([1, nan]) < 2", "!(max([nan, 1]) > 2)", "mean([inf, -inf]) < 1", "median([1, 2, nan]) < 9",
		"!allclose([nan], [nan], 1, 1)", "alltrue([for x in [1, nan] : x < 2])", "!isfinite(unmeasured)",
	} {
		if value, problems := evaluate(t, source); problems != nil || value.IsKnown() {
			t.Errorf("%s is %#v: %v", source, value, problems)
		}
	}
}

func TestErrors(t *testing.T) {
	for source, want := range map[string]string{
		"last([])": "empty", "mean([])": "empty", "allclose([], [], 1, 1)": "empty", "stddev([1])": "at least 2",
		`mean(["a"])`: "only numbers", "tail([1], -1)": "whole number", `file(".")`: "not a regular file",
	} {
		if _, problems := evaluate(t, source); problems == nil || !strings.Contains(problems.Error(), want) {
			t.Errorf("%s gives %v, want %q", source, problems, want)
		}
	}
}
