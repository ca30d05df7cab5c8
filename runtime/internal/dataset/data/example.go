package data

import (
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/files"
)

// example is a Sample with what the checks need to judge its labels.
type example struct {
	Sample
	place     files.Place
	kinds     []tokenKind // one for each token
	truncated bool
	openEnded bool     // it may stop anywhere, so no end token is missing
	endless   bool     // the user asked for no end token
	remarks   []string // for the dataset's notes
	rejected  *example // set in a preference pair, of which this is the chosen side
}

// sides yields the example, and then its rejected side if it is a pair.
func (e *example) sides(yield func(*example) bool) {
	if yield(e) && e.rejected != nil {
		yield(e.rejected)
	}
}

// lengths are those of the shorter and the longer side.
func (e example) lengths() (shortest, longest int) {
	if e.rejected == nil {
		return len(e.IDs), len(e.IDs)
	}
	return min(len(e.IDs), len(e.rejected.IDs)), max(len(e.IDs), len(e.rejected.IDs))
}

// allIDs tells one row from another.
func (e example) allIDs() []int32 {
	if e.rejected == nil {
		return e.IDs
	}
	return slices.Concat(e.IDs, []int32{Ignore}, e.rejected.IDs)
}

// number makes this row i of its dataset.
func (e *example) number(i int) {
	if e.Index = i; e.rejected != nil {
		e.Index, e.rejected.Index = 2*i, 2*i+1
	}
}

// tokenKind is what a token is to its format, whatever label it ends up with.
type tokenKind uint8

const (
	promptToken tokenKind = iota // no target, except under train_on_inputs
	answerToken
	endToken      // closes an answer
	markerToken   // is a target, but no part of an answer
	excludedToken // of a turn that its flag rules out, so never a target
)

func (k tokenKind) isMasked() bool { return k == promptToken || k == excludedToken }

func (e *example) add(kind tokenKind, ids ...int32) {
	for _, id := range ids {
		label := id
		if kind.isMasked() {
			label = Ignore
		}
		e.addLabelled(kind, id, label)
	}
}

func (e *example) addLabelled(kind tokenKind, id, label int32) {
	e.IDs, e.Labels, e.kinds = append(e.IDs, id), append(e.Labels, label), append(e.kinds, kind)
}

// truncate keeps at most length tokens of each side.
func (e *example) truncate(length int) {
	for side := range e.sides {
		if len(side.IDs) > length {
			*side = side.cut(0, length)
			side.truncated = true
		}
	}
}

// cut keeps the tokens from start to end.
func (e example) cut(start, end int) example {
	e.IDs, e.Labels, e.kinds = e.IDs[start:end:end], e.Labels[start:end:end], e.kinds[start:end:end]
	return e
}

// compact sheds the spare capacity that appending left.
func (e example) compact() example {
	e.IDs, e.Labels, e.kinds = slices.Clone(e.IDs), slices.Clone(e.Labels), slices.Clone(e.kinds)
	return e
}
