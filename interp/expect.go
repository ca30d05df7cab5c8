package interp

import (
	"slices"
	"strings"

	"github.com/trainspec/trainspec/interp/internal/judge"
	"github.com/trainspec/trainspec/interp/internal/report"
)

// meetExpectation forgives the run whose mishap was expected, along with the guards that the same cause tripped.
func (t *trial) meetExpectation() {
	expects := t.spec.Expects
	i := slices.IndexFunc(t.mishaps, func(m mishap) bool { return expects.Pattern.MatchString(m.message()) })
	switch {
	case i >= 0:
		expected := t.mishaps[i]
		t.note("as expected: %s", firstLine(expected.message()))
		t.mishaps = slices.DeleteFunc(t.mishaps, func(m mishap) bool { return m.run == expected.run })
	case t.mishaps == nil:
		t.verdict.Add(report.Fail, judge.Finding(expects.Location, "The expected error did not happen", "Every run finished, and no guard tripped."))
	default:
		t.verdict.Add(report.Fail, judge.Finding(expects.Location, "Another error than the expected one", "%q matches nothing in what follows.", expects.Pattern))
		for i := range t.mishaps {
			t.mishaps[i].status = report.Fail
		}
	}
}

func (m mishap) message() string { return m.finding.Summary + ": " + m.finding.Detail }

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
