package funcs

import (
	"errors"
	"math"
	"strconv"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// Number converts through the shortest decimal, so that the float 1e-5 equals the literal 1e-5.
func Number(x float64) cty.Value {
	switch {
	case math.IsNaN(x):
		return cty.UnknownVal(cty.Number)
	case math.IsInf(x, 0):
		return cty.NumberFloatVal(x)
	}
	return cty.MustParseNumberVal(strconv.FormatFloat(x, 'g', -1, 64))
}

// Float is the inverse of Number.
func Float(number cty.Value) float64 {
	if !number.IsKnown() {
		return math.NaN()
	}
	x, _ := number.AsBigFloat().Float64()
	return x
}

// floats flattens numbers and lists of numbers.
func floats(values ...cty.Value) ([]float64, error) {
	var xs []float64
	for _, value := range values {
		elements := []cty.Value{value}
		if value.IsKnown() && !value.IsNull() && value.CanIterateElements() {
			elements = value.AsValueSlice()
		} else if !value.IsKnown() {
			elements[0] = cty.UnknownVal(cty.Number)
		}
		for _, element := range elements {
			number, err := convert.Convert(element, cty.Number)
			if err != nil || number.IsNull() {
				return nil, errors.New("it takes only numbers and lists of numbers")
			}
			xs = append(xs, Float(number))
		}
	}
	return xs, nil
}
