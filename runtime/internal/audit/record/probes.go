package record

import "github.com/trainspec/trainspec/runtime/job"

// Leak is what changing some tokens of a row did at positions that should not see them.
type Leak struct {
	// Unchecked says why there is no answer.
	Unchecked string `json:"unchecked"`
	IDs       []int  `json:"ids"`
	// Changed is the start and end of the tokens that were changed.
	Changed     [2]int `json:"changed"`
	LastWatched int    `json:"last_watched"`
	// MarkedBy is the argument that shows where a sample starts. It is empty if only an end token does.
	MarkedBy string `json:"marked_by"`
	// Distance is the largest relative change of the model's output at a watched position.
	Distance Number `json:"distance"`
	// Moved lists the first modules whose outputs changed there.
	Moved []Movement `json:"moved"`
	// ByGradient is set if the distances are the shares of a gradient that reached those tokens.
	ByGradient bool `json:"by_gradient"`
}

// Movement is the change of one module's output.
type Movement struct {
	Module   string          `json:"module"`
	Kind     string          `json:"kind"`
	At       *job.SourceLine `json:"at"`
	Distance Number          `json:"distance"`
}

// GradientChecks is what finite differences made of the model and of its custom autograd functions.
type GradientChecks struct {
	Checks  []GradientCheck `json:"checks"`
	Starved []Starved       `json:"starved"`
}

// GradientCheck is about one model or function.
type GradientCheck struct {
	Name      string          `json:"name"`
	At        *job.SourceLine `json:"at"`
	IsModel   bool            `json:"is_model"`
	Unchecked string          `json:"unchecked"`
	// StandsIn is set for a function that passes its input on or rounds it, so that its backward is meant to differ.
	StandsIn bool    `json:"stands_in"`
	Trials   []Trial `json:"trials"`
}

// Trial holds the slope that a backward pass claims along one direction, and finite differences of several sizes.
type Trial struct {
	Subject   string   `json:"subject"`
	Claimed   Number   `json:"claimed"`
	Estimates []Number `json:"estimates"`
}

// Starved is a trainable weight that no pass reached.
type Starved struct {
	Weight int `json:"weight"`
	// Called says whether its module ran, and Matters, if it is known, whether changing it changes what the loss reads.
	Called  bool  `json:"called"`
	Matters *bool `json:"matters"`
}
