package record

import "github.com/trainspec/trainspec/runtime/job"

// Calls are those that one line makes of one module, between two other events. No other module makes them.
type Calls struct {
	Event `json:"-"`
	At    *job.SourceLine `json:"at"`
	// Module is its class, and FirstWeight the address of its first weight.
	Module      string `json:"module"`
	FirstWeight int64  `json:"first_weight"`
	// Gradients is false under no_grad, and Training in eval mode.
	Gradients bool `json:"gradients"`
	Training  bool `json:"training"`
	Count     int  `json:"count"`
	// Continued counts the calls whose ids carry on from the last one's by a token, as in generating.
	Continued int `json:"continued"`
	// Rows has a digest of each row of the first call.
	Rows []int64 `json:"rows"`
}
