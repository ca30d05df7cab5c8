package match

import (
	"slices"
	"sort"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
)

// alignment walks along a part of a sequence and a row, which have the same gist.
type alignment struct {
	*Index
	theirs Sequence
	row    int
	ours   data.Sample
	// i runs from start to end in the sequence, and j up to rowEnd in the row.
	start, end, i, j, rowEnd int
	found                    []Difference
}

// align takes the sequence's tokens from start on, and the row's gist from the offset from.
func (x *Index) align(s Sequence, offsets []int, p part, start, row, from int) *alignment {
	a := &alignment{Index: x, theirs: s, row: row, ours: x.Samples[row], start: start, i: start}
	rowOffsets, to := x.offsets(a.ours.IDs), from+p.end-p.start
	a.end, a.rowEnd = len(s.IDs), len(a.ours.IDs)
	if p.end < offsets[len(s.IDs)] {
		a.end = a.endOfSample(max(start, sort.SearchInts(offsets, p.end)), a.ours.IDs[sort.SearchInts(rowOffsets, to):])
	}
	if start == 0 {
		a.skipCutStart(offsets, rowOffsets, from)
	}
	isCut := a.end == len(s.IDs) && s.FullAtEnd
	for a.i < a.end || a.j < a.rowEnd {
		switch {
		case a.i < a.end && a.j < a.rowEnd && s.IDs[a.i] == a.ours.IDs[a.j]:
			a.compareMasks()
			a.i, a.j = a.i+1, a.j+1
		case isCut && a.j == a.rowEnd: // the rest opens the next row
			return a
		case offsets[a.i] >= p.end && isCut && (a.i == a.end || to < len(x.rowGists[row])):
			a.add(Cut)
			return a
		case offsets[a.i] >= p.end && to < len(x.rowGists[row]):
			a.add(OtherText)
			return a
		default:
			i, j := a.nextAgreement(offsets, rowOffsets, from-p.start)
			if i == a.end && to < len(x.rowGists[row]) {
				j = max(a.j, sort.SearchInts(rowOffsets, to))
			}
			a.compareTokens(i, j)
			a.i, a.j = i, j
		}
	}
	return a
}

func (a *alignment) add(kind Kind) {
	if !slices.ContainsFunc(a.found, func(d Difference) bool { return d.Kind == kind }) {
		a.found = append(a.found, Difference{kind, a.i, a.row, a.j})
	}
}

// endOfSample shares out the tokens without a gist that lie between two samples. tail is those that end the row.
func (a *alignment) endOfSample(end int, tail []int32) int {
	for _, id := range tail {
		gap := a.theirs.IDs[end:]
		if n := slices.IndexFunc(gap, func(id int32) bool { return a.gistOf(id) != "" }); n >= 0 {
			gap = gap[:n]
		}
		if at := slices.Index(gap, id); at == 0 || at > 0 && id == a.eos {
			end += at + 1
		}
	}
	return end
}

// skipCutStart passes over what a sequence lacks of its first row, and what it holds of the end of the row before.
func (a *alignment) skipCutStart(offsets, rowOffsets []int, from int) {
	ids := a.theirs.IDs
	first, rowFirst := sort.SearchInts(offsets, 1)-1, sort.SearchInts(rowOffsets, from+1)-1
	for first > 0 && rowFirst > 0 && ids[first-1] == a.ours.IDs[rowFirst-1] {
		first, rowFirst = first-1, rowFirst-1
	}
	// What is left over of a row that is split starts at a multiple of the longest length.
	mayBeCut := a.theirs.FullAtStart || rowFirst > 0 && rowFirst%a.theirs.Longest == 0
	switch {
	case from > 0:
		if a.i, a.j = first, rowFirst; mayBeCut {
			a.add(Cut)
		} else {
			a.add(OtherText)
		}
	case mayBeCut && first == 0:
		a.j = rowFirst
	case mayBeCut && rowFirst == 0 && !slices.Contains(ids[:first], a.bos):
		a.i = first
	}
}

// nextAgreement is the nearest place at which both have the same token at the same point of the gist, or else their ends.
func (a *alignment) nextAgreement(offsets, rowOffsets []int, shift int) (int, int) {
	for i := a.i; i < a.end; i++ {
		at := offsets[i] + shift
		for j := max(a.j, sort.SearchInts(rowOffsets, at)); j < a.rowEnd && rowOffsets[j] == at; j++ {
			if a.theirs.IDs[i] == a.ours.IDs[j] {
				return i, j
			}
		}
	}
	return a.end, a.rowEnd
}

func (a *alignment) isTarget(j int) bool {
	return j > 0 && j < a.rowEnd && a.ours.Labels[j] != data.Ignore
}
