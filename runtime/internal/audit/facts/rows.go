package facts

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// Sample is one sequence of a row, without padding.
type Sample struct {
	Row        *Row
	Start, End int
}

func (s Sample) IDs() []int { return s.Row.IDs[s.Start:s.End] }

func (r *Row) Samples() (samples []Sample) {
	bounds := slices.Concat([]int{0}, r.Starts, []int{len(r.IDs)})
	for i := range len(bounds) - 1 {
		s := Sample{r, bounds[i], bounds[i+1]}
		for s.Start < s.End && r.Padding[s.Start] {
			s.Start++
		}
		for s.End > s.Start && r.Padding[s.End-1] {
			s.End--
		}
		if s.Start < s.End {
			samples = append(samples, s)
		}
	}
	return samples
}

// SamplesOf lists the samples of some ranks' part in a step.
func (t *Text) SamplesOf(ranks ...*RankStep) (samples []Sample) {
	for _, own := range ranks {
		for _, pass := range own.Passes {
			for _, r := range RowsOf(t.ByPass[pass]) {
				samples = append(samples, r.Samples()...)
			}
		}
	}
	return samples
}

// RowKeys identifies each sample, or each row of a model without tokens, in order.
func (t *Text) RowKeys(ranks ...*RankStep) (keys []string) {
	for _, s := range t.SamplesOf(ranks...) {
		keys = append(keys, fmt.Sprint(s.IDs()))
	}
	var digests []string
	for _, own := range ranks {
		for _, pass := range own.Passes {
			digests = append(digests, lists.Map(pass.Rows, func(digest int64) string { return fmt.Sprint(digest) })...)
		}
	}
	// A decoder that goes token by token shows only one position of each row.
	if keys == nil || len(keys) == len(ranks) && len(digests) > len(keys) && len(t.SamplesOf(ranks...)[0].IDs()) == len(digests)/len(ranks) {
		return digests
	}
	return keys
}

// SupervisedAt counts a step's supervised tokens, on all ranks.
func (t *Text) SupervisedAt(s *Step) (n int) {
	for _, own := range s.Ranks {
		for _, pass := range own.Passes {
			n += SupervisedIn(RowsOf(t.ByPass[pass]))
		}
	}
	return n
}

// MaskedEnds lists the end tokens that follow a supervised token, and are not supervised themselves.
func (t *Text) MaskedEnds(r *Row, start, end int) (positions []int) {
	for p := max(start, 2); p < end; p++ {
		if t.IsEnd(r.IDs[p]) && !r.Padding[p] && !r.Trains(p-1) && r.IsTarget(p-1) && !t.IsEnd(r.IDs[p-1]) && !slices.Contains(r.Starts, p) {
			positions = append(positions, p)
		}
	}
	return positions
}

// FirstPack is nil if no row holds several samples.
func (t *Text) FirstPack() *Row {
	return lists.Find(RowsOf(t.Batches), func(r *Row) bool { return len(r.Starts) > 0 })
}

// HasOwnWeights reports whether some rows' tokens weigh very differently, and gives the range of most of them.
func HasOwnWeights(tolerance float64, rows ...*Row) (low, high float64, differ bool) {
	weights := slices.Sorted(slices.Values(MeasuredWeights(rows...)))
	if len(weights) == 0 {
		return 0, 0, false
	}
	low, high = weights[len(weights)/20], weights[len(weights)-1-len(weights)/20]
	return low, high, !numeric.Near(high, low, 0.1+5*tolerance)
}

// ScoredRow is one to which the model gives a number, as a reward model does. It has no targets.
type ScoredRow struct {
	*Row
	Weight float64
}

// ScoredRows lists those of the finite steps.
func (r *Run) ScoredRows() (rows []ScoredRow) {
	for _, s := range r.Finite {
		for rank, own := range s.Ranks {
			for _, pass := range lists.Filter(own.Passes, func(pass *record.Pass) bool { return len(pass.Tokens) == 0 }) {
				for i, each := range lists.Filter(pass.Scored, func(each record.ScoredRow) bool { return len(each.IDs) > 0 }) {
					n := len(each.IDs)
					tokens := &record.Tokens{Length: n, IDs: each.IDs, Targets: slices.Repeat([]int{record.NoTarget}, n), Weights: make(record.Floats, n), Padding: []int{}}
					row := newMicroBatch(tokens, s, rank, pass).Rows[0]
					row.Index, rows = i, append(rows, ScoredRow{row, float64(each.Weight)})
				}
			}
		}
	}
	return rows
}
