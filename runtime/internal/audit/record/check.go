package record

import (
	"cmp"
	"errors"
	"slices"
)

const maxWorldSize = 1 << 16

var (
	errUnknownWeight = errors.New("a record refers to a weight that was never listed")
	errSampleSize    = errors.New("a sample does not have its weight's size")
)

func within[T any](index int, list []T) bool { return index >= 0 && index < len(list) }

// fits holds if the weight exists, and each sample has its size.
func (p *Process) fits(weight int, samples ...Floats) error {
	if !within(weight, p.Weights) {
		return errUnknownWeight
	}
	if slices.ContainsFunc(samples, func(s Floats) bool { return len(s) != len(p.Weights[weight].Initial) }) {
		return errSampleSize
	}
	return nil
}

func (p *Process) checkCatalog(c *catalog) error {
	if c.Rank < 0 || c.Rank >= c.WorldSize || c.WorldSize > maxWorldSize || len(c.Models) < len(p.Models) {
		return errors.New("the rank or the list of models is impossible")
	}
	for _, w := range c.Weights {
		switch {
		case w == nil || w.Model != -1 && !within(w.Model, c.Models):
			return errors.New("a weight belongs to no listed model")
		case w.Held != nil && (len(w.Held) != 2 || w.Held[0] < 0 || w.Held[0] > w.Held[1] || w.Held[1] > len(w.Initial)):
			return errors.New("a shard lies outside its weight")
		}
	}
	return nil
}

func (p *Process) checkPass(pass *Pass) (err error) {
	for _, c := range pass.Gradients {
		err = cmp.Or(err, p.fits(c.Weight, c.Added))
	}
	for _, off := range pass.SwitchedOff {
		err = cmp.Or(err, p.fits(off.Weight))
	}
	for _, tokens := range pass.Tokens {
		err = cmp.Or(err, checkTokens(tokens))
	}
	return err
}

func checkTokens(t *Tokens) error {
	if t == nil || t.Length < 1 || len(t.IDs) == 0 || len(t.IDs)%t.Length != 0 ||
		len(t.Targets) != len(t.IDs) || len(t.Weights) != len(t.IDs) || len(t.Residuals) != len(t.IDs) {
		return errors.New("a micro-batch's rows are not whole")
	}
	outside := func(position int) bool { return !within(position, t.IDs) }
	if slices.ContainsFunc(t.Padding, outside) || slices.ContainsFunc(t.Starts, outside) || !slices.IsSorted(t.Starts) {
		return errors.New("a position lies outside its micro-batch")
	}
	return nil
}

func (p *Process) checkClip(clip *Clip) error {
	for _, norm := range clip.Norms {
		if err := p.fits(norm.Weight); err != nil {
			return err
		}
	}
	return nil
}

func (p *Process) checkUpdate(u *Update) error {
	if len(u.Tensors) == 0 || u.Step < 1 {
		return errors.New("an update has no weight, or no step")
	}
	for _, t := range u.Tensors {
		if t == nil || !within(t.Group, u.Groups) {
			return errors.New("a weight is in no parameter group")
		}
		samples := []Floats{t.Before.Values, t.After.Values}
		if t.Gradient != nil {
			samples = append(samples, t.Gradient)
		}
		for _, moments := range []map[string]Floats{t.Before.Moments, t.After.Moments} {
			for _, moment := range moments {
				samples = append(samples, moment)
			}
		}
		if err := p.fits(t.Weight, samples...); err != nil {
			return err
		}
	}
	for weight := range u.Others {
		if err := p.fits(weight); err != nil {
			return err
		}
	}
	return nil
}

func (p *Process) checkSave(s *Save) error {
	for weight, live := range s.Live {
		if err := p.fits(weight, live); err != nil {
			return err
		}
	}
	return nil
}

func checkLeak(l *Leak) error {
	if l.Unchecked == "" && (l.Changed[0] < 0 || l.Changed[0] > l.Changed[1] || l.Changed[1] > len(l.IDs) || !within(l.LastWatched, l.IDs)) {
		return errors.New("a probe's positions lie outside its row")
	}
	return nil
}

func (p *Process) checkGradients(g *GradientChecks) error {
	for _, starved := range g.Starved {
		if err := p.fits(starved.Weight); err != nil {
			return err
		}
	}
	return nil
}
