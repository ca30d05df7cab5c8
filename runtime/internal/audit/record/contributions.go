package record

import "errors"

// Contribution is what a pass adds to one weight's gradient. A norm is 0 where there is no gradient.
type Contribution struct {
	Weight int
	Added  Floats
	// OfMesh is set if this rank got only a part, or a summand. Added is then scaled so that the mean over the ranks is right.
	OfMesh                bool
	NormBefore, NormAfter float64
}

// Contributions holds a pass's field by field, since they are most of a recording. Added has their samples end to end.
type Contributions struct {
	Weights     []int  `json:"weights"`
	Added       Floats `json:"added"`
	OfMesh      []int  `json:"of_mesh"`
	NormsBefore Floats `json:"norms_before"`
	NormsAfter  Floats `json:"norms_after"`
}

var errUnevenContributions = errors.New("a pass's gradients do not have their weights' sizes")

func (c Contributions) unpack(p *Process) ([]Contribution, error) {
	if err := p.lists(c.Weights...); err != nil {
		return nil, err
	} else if len(c.NormsBefore) != len(c.Weights) || len(c.NormsAfter) != len(c.Weights) {
		return nil, errUnevenContributions
	}
	ofMesh, all, rest := map[int]bool{}, make([]Contribution, len(c.Weights)), c.Added
	for _, weight := range c.OfMesh {
		ofMesh[weight] = true
	}
	for i, weight := range c.Weights {
		size := len(p.Weights[weight].Initial)
		if size > len(rest) {
			return nil, errUnevenContributions
		}
		all[i], rest = Contribution{weight, rest[:size:size], ofMesh[weight], float64(c.NormsBefore[i]), float64(c.NormsAfter[i])}, rest[size:]
	}
	if len(rest) > 0 {
		return nil, errUnevenContributions
	}
	return all, nil
}
