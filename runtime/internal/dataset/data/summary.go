package data

import (
	"fmt"

	"github.com/trainspec/trainspec/runtime/job"
)

// review runs the checks on the final labels of both datasets, and adds their warnings to the notes.
func (l loader) review(train, eval *dataset) job.DataSummary {
	trained := rowSet{}
	summary := l.check(train, trained)
	l.check(eval, rowSet{})
	summary.EvalOverlapRows = l.warn(eval, find(eval.examples, trained.holds), "found %s that the run also trains on")
	measure(&summary, train.examples)
	return summary
}

// check fills in the summary's counts of offending rows, and adds the rows to seen.
func (l loader) check(d *dataset, seen rowSet) job.DataSummary {
	var s job.DataSummary
	limit := fmt.Sprintf(" sequence_len (%d)", l.job.SequenceLen)
	s.DroppedRows = l.warn(d, d.tooLong, "dropped %s longer than"+limit) + l.warn(d, d.tooShort, "dropped %s of fewer than 2 tokens")
	s.TruncatedRows = l.warn(d, eitherSide(d.examples, isTruncated), "truncated %s to"+limit)
	s.UnsupervisedRows = l.warn(d, eitherSide(d.examples, isUnsupervised), "found no supervised token in %s")
	s.UnsupervisedEOSRows = l.checkEnds(d)
	if !l.job.TrainOnInputs {
		s.SupervisedPromptRows = l.warn(d, eitherSide(d.examples, supervisesPrompt), "found prompt text supervised in %s")
	}
	if !d.synthetic {
		s.DoubledBOSRows = l.warn(d, eitherSide(d.examples, doublesBOS(l.tok)), "found a doubled BOS in %s")
	}
	s.DuplicateRows = l.warn(d, find(d.examples, seen.add), "found %s with the same tokens as an earlier row")
	return s
}

func (l loader) checkEnds(d *dataset) int {
	asked := eitherSide(d.examples, func(e example) (int, bool) {
		at, offends := masksOrLacksEnd(e)
		return at, offends && e.endless
	})
	unasked := eitherSide(d.examples, func(e example) (int, bool) {
		at, offends := masksOrLacksEnd(e)
		return at, offends && !e.endless
	})
	return asked.rows + l.warn(d, unasked, "found the end token masked or missing in %s")
}

// warn notes a finding with its first row, and returns its count, which the message's one verb takes.
// It keeps quiet about synthetic rows, which the user cannot mend.
func (l loader) warn(d *dataset, f finding, message string) int {
	if f.rows > 0 && !d.synthetic {
		d.note(message+"; see %s: %q", countRows(f.rows), f.first.place, excerpt(l.tok, f.first.IDs, f.at))
	}
	return f.rows
}

func measure(s *job.DataSummary, examples []example) {
	if len(examples) == 0 {
		return
	}
	lengths := make([]int, len(examples))
	tokens := 0
	for i := range examples {
		_, lengths[i] = examples[i].lengths()
		for side := range examples[i].sides {
			tokens += len(side.IDs)
			s.SupervisedTokens += side.Targets()
		}
	}
	s.SetLengths(lengths)
	s.Tokens = tokens // a pair's length is that of its longer side, but both are trained on
}
