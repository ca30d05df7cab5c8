package report

import "github.com/trainspec/trainspec/internal/lists"

// Mutations says which known training bugs the tests catch.
type Mutations struct {
	FormatVersion int `json:"format_version"`
	// Unmutated is the run without faults. Faults is empty unless it passed.
	Unmutated   *Report  `json:"unmutated"`
	Faults      []Mutant `json:"faults"`
	Seconds     float64  `json:"seconds"`
	Interrupted bool     `json:"interrupted,omitempty"`
}

// Fate is what became of a fault.
type Fate string

// The fates.
const (
	Caught        Fate = "caught"
	Survived      Fate = "survived"
	NotApplicable Fate = "not_applicable"
)

// Mutant is one fault's outcome.
type Mutant struct {
	Number      int    `json:"number"`
	Name        string `json:"name"`
	Description string `json:"description"`
	Status      Fate   `json:"status"`
	// CaughtBy is the first case that failed.
	CaughtBy *Case `json:"caught_by,omitempty"`
	// Reason says why it was not applicable.
	Reason string `json:"reason,omitempty"`
	// Snippet is a test that would catch a survivor.
	Snippet string `json:"snippet,omitempty"`
}

// Count is the number of faults with a fate.
func (m *Mutations) Count(fate Fate) int {
	return lists.Count(m.Faults, func(mutant Mutant) bool { return mutant.Status == fate })
}
