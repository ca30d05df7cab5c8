package record

import "github.com/trainspec/trainspec/runtime/job"

// Evaluation holds the calls without gradients that one line makes of one model, between two steps. They may serve another end.
type Evaluation struct {
	Event `json:"-"`
	At    *job.SourceLine `json:"at"`
	// FirstWeight is as in Calls.
	FirstWeight int64 `json:"first_weight"`
	// FromLoader is set if the rows come from a DataLoader that does not train. DatasetRows is then the length of its dataset, if it has one.
	FromLoader  bool `json:"from_loader"`
	DatasetRows *int `json:"dataset_rows"`
	// These name the modules that are in training mode, with dropout and with running statistics.
	DropsOut        []string `json:"drops_out"`
	MovesStatistics []string `json:"moves_statistics"`
	// Inputs describes those of the first calls.
	Inputs []Inputs    `json:"inputs"`
	Losses []BatchLoss `json:"losses"`
}

// Inputs describes the first tensor that a model is given.
type Inputs struct {
	// Rows has a digest of each.
	Rows []int64 `json:"rows"`
	// Mean and Deviation are nil for ids.
	Mean      *Number `json:"mean"`
	Deviation *Number `json:"deviation"`
}

// BatchLoss is one call of a loss function.
type BatchLoss struct {
	Function string `json:"function"`
	// Total adds up the losses of its Count targets, which belong to Rows rows.
	Total Number `json:"total"`
	Count int    `json:"count"`
	Rows  int    `json:"rows"`
}

// EvalDropout is what calling the models in eval mode showed.
type EvalDropout struct {
	// Draws is false if they draw no random numbers even in training.
	Draws bool `json:"draws"`
	// StaysOn has the first dropout that does.
	StaysOn []Operation `json:"stays_on"`
}
