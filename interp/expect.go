package interp

import (
	"slices"
	"strings"

	"github.com/trainspec/trainspec/interp/internal/judge"
	"github.com/trainspec/trainspec/interp/internal/report"
)

// meetExpectation forgives the run whose mishap was expected, along with the guards that the same cause tripped.
func (r *caseRun) meetExpectation() {
	expects := r.spec.Expects
	i := slices.IndexFunc(r.mishaps, func(m mishap) bool { return expects.Pattern.MatchString(m.message()) })
	switch {
	case i >= 0:
		expected := r.mishaps[i]
		firstLine, _, _ := strings.Cut(expected.message(), "\n")
		r.verdict.Notes = append(r.verdict.Notes, "as expected: "+firstLine)
		r.mishaps = slices.DeleteFunc(r.mishaps, func(m mishap) bool { return m.run == expected.run })
	case r.mishaps == nil:
		r.verdict.Add(report.Fail, judge.Finding(expects.Location, "The expected error did not happen", "Every run finished, and no guard tripped."))
	default:
		r.verdict.Add(report.Fail, judge.Finding(expects.Location, "Another error than the expected one", "%q matches nothing in what follows.", expects.Pattern))
		for i := range r.mishaps {
			r.mishaps[i].status = report.Fail
		}
	}
}

func (m mishap) message() string { return m.finding.Summary + ": " + m.finding.Detail }
