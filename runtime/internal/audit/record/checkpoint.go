package record

import (
	"cmp"

	"github.com/trainspec/trainspec/runtime/job"
)

// Save is a call that writes tensors to a file.
type Save struct {
	Event   `json:"-"`
	At      *job.SourceLine `json:"at"`
	Path    string          `json:"path"`
	Entries []SavedEntry    `json:"entries"`
	// Elements counts those of all its float tensors, whatever their size.
	Elements int `json:"elements"`
	// Live has a sample of each weight at that moment.
	Live []Floats `json:"live"`
	// AbsolutePath is empty if it is written to a buffer.
	AbsolutePath string `json:"absolute_path"`
	// HasOptimizer is set if it holds an optimiser's state, and HasCounter if it holds a step or an epoch.
	HasOptimizer bool `json:"has_optimizer"`
	HasCounter   bool `json:"has_counter"`
	// NamedStep is the step that it says it holds, if that counts on through the epochs.
	NamedStep *int `json:"named_step"`
	// InBackground is set if another thread writes it than trains. SharesWeights is set unless it holds copies.
	InBackground  bool `json:"in_background"`
	SharesWeights bool `json:"shares_weights"`
}

func (s *Save) addTo(p *Process) (err error) {
	p.Saves, s.Event = append(p.Saves, s), p.nextEvent()
	for weight, live := range s.Live {
		err = cmp.Or(err, p.fits(weight, live))
	}
	return err
}

// SavedEntry is a saved tensor that has the size of some weight.
type SavedEntry struct {
	Name   string `json:"name"`
	Size   int    `json:"size"`
	DType  string `json:"dtype"`
	Values Floats `json:"values"`
}

// Load is the reading of an optimiser's state from a file, or the giving of a state to a model or an optimiser.
type Load struct {
	Event         `json:"-"`
	IntoOptimizer bool `json:"into_optimizer"`
	// Steps is the highest step count of any optimiser's state in it, or 0.
	Steps int `json:"steps"`
}

// Checkpoints lists those that were read before the first backward pass.
type Checkpoints struct {
	Read []Checkpoint `json:"read"`
}

// Checkpoint counts tensors that are not constant.
type Checkpoint struct {
	At *job.SourceLine `json:"at"`
	// File is empty unless it is one of safetensors.
	File string `json:"file"`
	// WasGiven is set for what load_state_dict was given, and not only read.
	WasGiven bool `json:"was_given"`
	// Found counts the tensors whose values some module holds, and Missing the others.
	Found   int          `json:"found"`
	Missing int          `json:"missing"`
	Lost    []LostTensor `json:"lost"`
}

// LostTensor is missing, although a weight of its shape and much the same name holds nothing that was read.
type LostTensor struct {
	Name     string `json:"name"`
	MeantFor string `json:"meant_for"`
}
