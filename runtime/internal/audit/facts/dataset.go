package facts

import "github.com/trainspec/trainspec/runtime/internal/audit/match"

// Dataset is what a script's samples are held against. It has one of its fields, or none if the run names no dataset.
type Dataset struct {
	Index *match.Index
	// Unchecked says why it could not be tokenised.
	Unchecked  string
	Unreadable error
}
