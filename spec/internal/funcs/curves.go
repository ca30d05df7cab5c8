package funcs

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/gocty"
)

var curveFunctions = Table{
	"first": pick("The first element.", func(int) int { return 0 }),
	"last":  pick("The last element.", func(size int) int { return size - 1 }),
	"head":  cut("The first n elements, or all if there are fewer.", func(all []cty.Value, n int) []cty.Value { return all[:n] }),
	"tail":  cut("The last n elements, or all if there are fewer.", func(all []cty.Value, n int) []cty.Value { return all[len(all)-n:] }),

	"min":    statistic("The least of some numbers, or of a list.", 1, slices.Min[[]float64]),
	"max":    statistic("The greatest of some numbers, or of a list.", 1, slices.Max[[]float64]),
	"sum":    statistic("The sum.", 0, sum),
	"mean":   statistic("The arithmetic mean.", 1, mean),
	"median": statistic("The middle value, or the mean of the middle two.", 1, median),
	"stddev": statistic("The sample standard deviation, which divides by n − 1.", 2, stddev),
	"slope":  statistic("The least-squares change from one element to the next. It is negative for a falling curve.", 2, slope),

	"allclose": define("Whether a and b have one length, and each difference is at most atol + rtol × abs(b).", cty.Bool, allClose,
		param("a", cty.DynamicPseudoType), param("b", cty.DynamicPseudoType), param("rtol", cty.Number), param("atol", cty.Number)),
	"isfinite": define("Whether a number, or every number of a list, is neither NaN nor infinite.", cty.Bool, isFinite,
		function.Parameter{Name: "value", Type: cty.DynamicPseudoType, AllowUnknown: true}),
}

var (
	errEmpty  = errors.New("the list is empty")
	listParam = param("list", cty.List(cty.DynamicPseudoType))
)

func pick(doc string, index func(size int) int) function.Function {
	return define(doc, cty.DynamicPseudoType, func(args []cty.Value) (cty.Value, error) {
		all := args[0].AsValueSlice()
		if len(all) == 0 {
			return cty.NilVal, errEmpty
		}
		return all[index(len(all))], nil
	}, listParam)
}

func cut(doc string, take func(all []cty.Value, n int) []cty.Value) function.Function {
	return define(doc, listParam.Type, func(args []cty.Value) (cty.Value, error) {
		var n int
		if err := gocty.FromCtyValue(args[1], &n); err != nil || n < 0 {
			return cty.NilVal, errors.New("n must be a whole number, 0 or more")
		}
		all := args[0].AsValueSlice()
		if n = min(n, len(all)); n == 0 {
			return cty.ListValEmpty(args[0].Type().ElementType()), nil
		}
		return cty.ListVal(take(all, n)), nil
	}, listParam, param("n", cty.Number))
}

func statistic(doc string, fewest int, compute func([]float64) float64) function.Function {
	return function.New(&function.Spec{
		Description: doc,
		VarParam:    &function.Parameter{Name: "numbers", Type: cty.DynamicPseudoType},
		Type:        function.StaticReturnType(cty.Number),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			xs, err := floats(args...)
			switch {
			case err != nil:
				return cty.NilVal, err
			case len(xs) == 0 && fewest > 0:
				return cty.NilVal, errEmpty
			case len(xs) < fewest:
				return cty.NilVal, fmt.Errorf("it needs at least %d numbers", fewest)
			case slices.ContainsFunc(xs, math.IsNaN):
				return Number(math.NaN()), nil
			}
			return Number(compute(xs)), nil
		},
	})
}

func sum(xs []float64) float64 {
	total := 0.0
	for _, x := range xs {
		total += x
	}
	return total
}

func mean(xs []float64) float64 { return sum(xs) / float64(len(xs)) }

func median(xs []float64) float64 {
	slices.Sort(xs)
	return (xs[(len(xs)-1)/2] + xs[len(xs)/2]) / 2
}

func stddev(xs []float64) float64 {
	centre, squares := mean(xs), 0.0
	for _, x := range xs {
		squares += (x - centre) * (x - centre)
	}
	return math.Sqrt(squares / float64(len(xs)-1))
}

func slope(ys []float64) float64 {
	middle, centre := float64(len(ys)-1)/2, mean(ys)
	var covariance, variance float64
	for i, y := range ys {
		offset := float64(i) - middle
		covariance += offset * (y - centre)
		variance += offset * offset
	}
	return covariance / variance
}

func allClose(args []cty.Value) (cty.Value, error) {
	as, errA := floats(args[0])
	bs, errB := floats(args[1])
	switch {
	case errA != nil || errB != nil:
		return cty.NilVal, errors.New("a and b must be numbers or lists of numbers")
	case len(as)+len(bs) == 0:
		return cty.NilVal, errors.New("both lists are empty")
	case slices.ContainsFunc(slices.Concat(as, bs), math.IsNaN):
		return cty.UnknownVal(cty.Bool), nil
	}
	rtol, atol := Float(args[2]), Float(args[3])
	return cty.BoolVal(slices.EqualFunc(as, bs, func(a, b float64) bool {
		return !math.IsInf(b, 0) && math.Abs(a-b) <= atol+rtol*math.Abs(b)
	})), nil
}

func isFinite(args []cty.Value) (cty.Value, error) {
	if !args[0].IsKnown() && args[0].Type() != cty.Number {
		return cty.UnknownVal(cty.Bool), nil // not a NaN, but a list that was not measured
	}
	xs, err := floats(args[0])
	return cty.BoolVal(!slices.ContainsFunc(xs, func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) })), err
}
