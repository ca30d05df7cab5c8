// Package record reads what the observer records inside a script: a file of JSON lines for each Python process.
// A script can write anything there, so all of it is checked before it is used.
package record

import "github.com/trainspec/trainspec/runtime/job"

// FormatVersion changes when a record changes its meaning.
const FormatVersion = 1

// Process is the recording of one Python process.
type Process struct {
	PID int
	// Torch is PyTorch's version, and empty if it was never imported.
	Torch string
	Setting
	// Weights are in the order of their numbers, by which other records refer to them.
	Weights []*Weight

	Passes  []*Pass
	Clips   []*Clip
	Updates []*Update
	Saves   []*Save

	Vocabulary Vocabulary
	// Pieces holds the text of each token that occurs. It is empty without a tokenizer.
	Pieces map[int][]byte

	// Future and Neighbours are the probes for leaks, and Gradients the one for backward passes. Each may be nil.
	Future, Neighbours *Leak
	Gradients          *GradientChecks
	// Replay is nil unless one was asked for.
	Replay *Replay

	// Uploads were held back, and the trackers in Offline kept from their servers.
	Uploads []job.Upload
	Offline []string

	// Mutated is set once an injected fault has acted, Finished once the probes are done, and Stopped
	// once the process waits to be killed.
	Mutated, Finished, Stopped bool
	// Crash is nil unless an exception ended the process.
	Crash *Crash
	// Failure is the traceback of an error in the observer itself.
	Failure string

	events int
}

// Crash is an exception that nothing caught.
type Crash struct {
	// Time is in seconds since 1970.
	Time    float64         `json:"time"`
	Message string          `json:"message"`
	At      *job.SourceLine `json:"at"`
}

// Setting is what surrounds the weights.
type Setting struct {
	// Models holds the class of each outermost module that has a weight of interest.
	Models    []string `json:"models"`
	Rank      int      `json:"rank"`
	WorldSize int      `json:"world_size"`
	DDP       bool     `json:"ddp"`
	// Engine names a library that keeps gradients and weights where the observer cannot follow them.
	Engine string `json:"engine"`
	Device string `json:"device"`
}

// Weight is a parameter tensor, as it was when it was first seen.
type Weight struct {
	Name string `json:"name"`
	// Model indexes Setting.Models. It is -1, and Name is empty, for a tensor that only an optimiser holds.
	Model int `json:"model"`
	// Owner is the class of the module that it belongs to.
	Owner     string `json:"owner"`
	Shape     []int  `json:"shape"`
	DType     string `json:"dtype"`
	Trainable bool   `json:"trainable"`
	// Shards is the number of parts that FSDP2 splits it into, or 0.
	Shards int `json:"shards"`
	// Held is the start and end of this rank's part of each sample. The rest is 0.
	Held []int `json:"held"`
	// Initial is a sample of its elements. Every sample of a tensor of this size is from the same places.
	Initial Floats `json:"initial"`
	Digest  int64  `json:"digest"`
	// Optimized is set if some optimiser holds it.
	Optimized bool `json:"-"`
}

// Size is the number of elements.
func (w *Weight) Size() int {
	size := 1
	for _, length := range w.Shape {
		size *= length
	}
	return size
}

// Event is something that a line of the script did.
type Event struct {
	At *job.SourceLine `json:"at"`
	// Order counts the events of a process.
	Order int `json:"-"`
}

// Vocabulary holds the special tokens that the script is known to use.
type Vocabulary struct {
	EOS *int `json:"eos"`
	Pad *int `json:"pad"`
	BOS *int `json:"bos"`
	// UserTurn is what the chat template puts between an answer and the next question.
	UserTurn string `json:"user_turn"`
}

// Save is a call that writes tensors to a file.
type Save struct {
	Event
	Path    string       `json:"path"`
	Entries []SavedEntry `json:"entries"`
	// Elements counts those of all its float tensors, whatever their size.
	Elements int `json:"elements"`
	// Live has a sample of each weight at that moment.
	Live []Floats `json:"live"`
}

// SavedEntry is a saved tensor that has the size of some weight.
type SavedEntry struct {
	Name   string `json:"name"`
	Size   int    `json:"size"`
	DType  string `json:"dtype"`
	Values Floats `json:"values"`
}
