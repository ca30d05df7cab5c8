package record

import "cmp"

// Epochs are the passes over the DataLoader that the script trains from.
type Epochs struct {
	All []Epoch `json:"all"`
	// Planned is how many the script means to take, if that shows.
	Planned *int `json:"planned"`
	// ShufflesByHand is set if a loop around the backward pass calls something that shuffles.
	ShufflesByHand bool `json:"shuffles_by_hand"`
	// Overlaps has one for each other loader that evaluates.
	Overlaps []Overlap `json:"overlaps"`
}

func (e *Epochs) addTo(p *Process) (err error) {
	p.Epochs = e
	for _, epoch := range e.All {
		err = cmp.Or(err, require(epoch.Coverage == nil || epoch.Rows != nil && len(epoch.Coverage.Bits) == (*epoch.Rows+7)/8, "an epoch covers other rows than it has"))
	}
	return err
}

// Epoch is one such pass.
type Epoch struct {
	// Batches is its length before any cut, and Rows that of its dataset. Each is nil for a stream.
	Batches *int `json:"batches"`
	Rows    *int `json:"rows"`
	// Given counts the batches that the script got.
	Given    int  `json:"given"`
	IsCut    bool `json:"is_cut"`
	HasEnded bool `json:"has_ended"`
	// Passes has the numbers of the backward passes within it, from 0.
	Passes       []int `json:"passes"`
	FirstIndices []int `json:"first_indices"`
	// Sampler is its class. Shuffles is set if it says that it does.
	Sampler  string `json:"sampler"`
	Shuffles bool   `json:"shuffles"`
	// Coverage is nil unless it has ended, on one of several ranks.
	Coverage *Coverage `json:"coverage"`
}

// Coverage has a bit for each row of the dataset, lowest first, which is set if the sampler gave it.
type Coverage struct {
	// Drawn counts the indices that it gave, with any that it gave twice.
	Drawn int    `json:"drawn"`
	Bits  []byte `json:"bits"`
}

// Overlap counts an evaluation's rows, and those that are the very rows that training takes.
type Overlap struct {
	Rows   int `json:"rows"`
	Shared int `json:"shared"`
}

// Recut asks for the script to be started again, with epochs that are cut for this many batches in a step.
type Recut struct {
	Window int `json:"window"`
}

func (r *Recut) addTo(p *Process) error {
	p.Recut, p.Stopped = r.Window, true
	return require(r.Window > 0, "a window has no batch")
}
