package data

import "slices"

// example is a Sample with what the checks need to judge its labels.
type example struct {
	Sample
	place     place
	kinds     []tokenKind // one for each token
	truncated bool
}

// tokenKind is what a token is to its format, whatever label it ends up with.
type tokenKind uint8

const (
	promptToken tokenKind = iota // the only kind that is no target
	answerToken
	endToken    // closes an answer
	markerToken // is a target, but no part of an answer
)

func (e *example) add(kind tokenKind, ids ...int32) {
	for _, id := range ids {
		label := id
		if kind == promptToken {
			label = Ignore
		}
		e.addLabelled(kind, id, label)
	}
}

func (e *example) addLabelled(kind tokenKind, id, label int32) {
	e.IDs, e.Labels, e.kinds = append(e.IDs, id), append(e.Labels, label), append(e.kinds, kind)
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
