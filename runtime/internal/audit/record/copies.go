package record

import (
	"cmp"
	"slices"

	"github.com/trainspec/trainspec/runtime/job"
)

// Copies are the things that should follow the trained weights, or their activations.
type Copies struct {
	Networks []*Copy `json:"networks"`
	// Momenta has each batch norm's: the weight of the latest batch in its running statistics.
	Momenta map[string]Number `json:"momenta"`
}

func (c *Copies) addTo(p *Process) (err error) {
	p.Copies = c
	for _, each := range c.Networks {
		isRagged := slices.ContainsFunc(slices.Concat(each.Values, each.Followed), func(f Floats) bool { return len(f) != len(each.Values[0]) })
		err = cmp.Or(err, require(len(each.Values) == len(each.Followed) && !isRagged, "the samples of a copy are not whole"))
	}
	return err
}

// Copy is a network with the shapes of a trained one, which no optimiser trains, or a second name for a trained one.
type Copy struct {
	// Name is the script's own, and Role the word in it that says what it is for, such as "ema", if there is one.
	Name string `json:"name"`
	Role string `json:"role"`
	// At is where it was saved or called.
	At            *job.SourceLine `json:"at"`
	SharesWeights bool            `json:"shares_weights"`
	DType         string          `json:"dtype"`
	// CalledAfter and SavedAfter are the last steps after which it was called without gradients, and saved. They are 0 for never.
	CalledAfter int `json:"called_after"`
	SavedAfter  int `json:"saved_after"`
	// Values samples it as each step begins, and Followed the trained network.
	Values   []Floats `json:"values"`
	Followed []Floats `json:"followed"`
}
