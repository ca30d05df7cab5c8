package match

import (
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
)

// compareMasks passes over the first token of either, which nothing of its sample predicts.
func (a *alignment) compareMasks() {
	if a.theirs.Supervised == nil || a.i == 0 || a.j == 0 || a.theirs.Supervised[a.i] == a.isTarget(a.j) {
		return
	}
	switch {
	case a.isBlank(a.ours.IDs[a.j]):
		a.add(BlankMask)
	case !a.isTarget(a.j) && a.isInHeader():
		a.add(HeaderMask)
	case !a.isTarget(a.j):
		a.add(PromptSupervised)
	case a.leavesOutEarlierAnswer():
		a.add(EarlierMasked)
	default:
		a.add(AnswerMasked)
	}
}

// isInHeader reports whether only the text that opens an answer lies between here and that answer.
func (a *alignment) isInHeader() bool {
	end := a.j
	for end < a.rowEnd && !a.isTarget(end) {
		end++
	}
	rest := withoutBlanks.Replace(a.Decode(a.ours.IDs[a.j:end]))
	return slices.ContainsFunc(a.Headers, func(header string) bool { return strings.HasSuffix(withoutBlanks.Replace(header), rest) })
}

// leavesOutEarlierAnswer holds if the sequence has masked all so far, and also the rest of an answer that is not the row's last.
func (a *alignment) leavesOutEarlierAnswer() bool {
	end := a.j
	for a.isTarget(end) {
		end++
	}
	return slices.ContainsFunc(a.ours.Labels[end:], func(label int32) bool { return label != data.Ignore }) &&
		!slices.Contains(a.theirs.Supervised[a.start+1:max(a.start+1, min(a.i+end-a.j, a.end))], true)
}

// compareTokens judges the tokens up to i and j, which differ and have the same gist.
func (a *alignment) compareTokens(i, j int) {
	theirs, ours := a.theirs.IDs[a.i:i], a.ours.IDs[a.j:j]
	atEdge := a.gist(a.ours.IDs[:a.j]) == "" || a.gist(a.ours.IDs[j:]) == ""
	for k := a.j; k <= j; k++ {
		atEdge = atEdge || a.isTarget(k) != a.isTarget(k-1)
	}
	switch sameText := a.Decode(theirs) == a.Decode(ours); {
	case countOf(ours, a.eos) > countOf(theirs, a.eos) && !slices.Contains(a.ours.Labels[1:], data.Ignore):
		a.add(TextLacksEnd)
	case countOf(ours, a.eos) > countOf(theirs, a.eos):
		a.add(LacksEnd)
	case countOf(theirs, a.bos) > countOf(ours, a.bos) && a.ours.IDs[0] == a.bos && a.j <= 1:
		a.add(DoubledBOS)
	case countOf(theirs, a.bos) != countOf(ours, a.bos):
		a.add(OtherBOS)
	case sameText && atEdge:
		a.add(SplitAtEdge)
	case sameText:
		a.add(OtherSplit)
	case atEdge:
		a.add(EdgeTokens)
	default:
		a.add(OtherBlanks)
	}
	a.compareMasksOfText(i, j)
}

// compareMasksOfText compares stretches whose tokens do not pair up. One that is partly supervised goes with either mask.
func (a *alignment) compareMasksOfText(i, j int) {
	if a.theirs.Supervised == nil || a.i == 0 || a.j == 0 {
		return
	}
	theirs, ours := map[bool]bool{}, map[bool]bool{}
	for k := a.i; k < i; k++ {
		theirs[a.theirs.Supervised[k]] = theirs[a.theirs.Supervised[k]] || a.gistOf(a.theirs.IDs[k]) != ""
	}
	for k := a.j; k < j; k++ {
		ours[a.isTarget(k)] = ours[a.isTarget(k)] || a.gistOf(a.ours.IDs[k]) != ""
	}
	switch {
	case theirs[true] && ours[false] && !ours[true] && !a.isInHeader():
		a.add(PromptSupervised)
	case theirs[false] && ours[true] && !ours[false] && !a.leavesOutEarlierAnswer():
		a.add(AnswerMasked)
	}
}

func countOf(ids []int32, id int32) (n int) {
	for _, each := range ids {
		if each == id {
			n++
		}
	}
	return n
}
