package data

import (
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/match"
)

// sequenceReader gives a script's samples in the form in which a dataset is searched for them.
type sequenceReader struct {
	samples                   []facts.Sample
	longestSample, longestRow int
	// inWindows is set if most rows are full, so that any may start inside a sample.
	inWindows bool
	// weighsSamples is set for a loss that may give a whole sample no gradient, as a preference loss does.
	weighsSamples bool
}

func newSequenceReader(run *facts.Run) sequenceReader {
	r := sequenceReader{weighsSamples: facts.TokenWeights(run) != ""}
	rows, full := facts.RowsOf(run.Text().Batches), 0
	if len(rows) == 0 {
		rows = lists.Map(run.ScoredRows(), func(each facts.ScoredRow) *facts.Row { return each.Row })
	}
	for _, each := range rows {
		r.samples, r.longestRow = append(r.samples, each.Samples()...), max(r.longestRow, len(each.IDs))
	}
	for _, s := range r.samples {
		r.longestSample = max(r.longestSample, len(s.IDs()))
	}
	for _, each := range rows {
		if r.isFull(each) {
			full++
		}
	}
	r.inWindows = 2*full > len(rows)
	return r
}

func (r sequenceReader) isFull(each *facts.Row) bool {
	return len(each.IDs) == r.longestRow && !slices.Contains(each.Padding, true)
}

// readings lists what a sample may be, the likeliest first.
func (r sequenceReader) readings(s facts.Sample) (readings []match.Sequence) {
	row, isLongest := s.Row, len(s.IDs()) == r.longestSample
	whole := match.Sequence{
		IDs: convert[int32](s.IDs()), Longest: r.longestSample,
		FullAtStart: isLongest || s.Start == 0 && (r.inWindows || r.isFull(row)),
		FullAtEnd:   isLongest || s.End == len(row.IDs) && r.isFull(row),
	}
	for position := s.Start; position < s.End; position++ {
		whole.Supervised = append(whole.Supervised, position > s.Start && row.Trains(position-1))
	}
	// A script that shifts for itself has its last token only as a target.
	if last := s.End - 1; row.Trains(last) {
		longer := whole
		longer.IDs, longer.Supervised = append(slices.Clip(whole.IDs), int32(row.Targets[last])), append(slices.Clip(whole.Supervised), true)
		readings = append(readings, longer)
	}
	if r.weighsSamples && !slices.Contains(whole.Supervised, true) {
		whole.Supervised = nil
	}
	readings = append(readings, whole)
	// Without a mask, padding may have gone unnoticed.
	if n := len(whole.IDs) - facts.Trailing(s.IDs(), row.IDs[s.End-1]); row.Batch.Padding == nil && whole.Supervised != nil && n > 0 {
		for _, end := range []int{n, n + 1} {
			if end < len(whole.IDs) && !slices.Contains(whole.Supervised[end:], true) {
				shorter := whole
				shorter.IDs, shorter.Supervised, shorter.FullAtStart, shorter.FullAtEnd = whole.IDs[:end], whole.Supervised[:end], false, false
				readings = append(readings, shorter)
			}
		}
	}
	return readings
}

func convert[To, From int | int32](ids []From) []To {
	return lists.Map(ids, func(id From) To { return To(id) })
}
