package record

import (
	"cmp"
	"errors"
	"slices"
)

func require(holds bool, problem string) error {
	if !holds {
		return errors.New(problem)
	}
	return nil
}

func within[T any](index int, list []T) bool { return index >= 0 && index < len(list) }

// fits holds if the weight exists, and each sample has its size.
func (p *Process) fits(weight int, samples ...Floats) error {
	if !within(weight, p.Weights) {
		return errors.New("a record refers to a weight that was never listed")
	}
	return require(!slices.ContainsFunc(samples, func(s Floats) bool { return len(s) != len(p.Weights[weight].Initial) }), "a sample does not have its weight's size")
}

func (p *Process) lists(weights ...int) (err error) {
	for _, weight := range weights {
		err = cmp.Or(err, p.fits(weight))
	}
	return err
}
