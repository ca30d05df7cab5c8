package facts

import (
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/words"
)

// findPadding marks the padding of rows that came without an attention mask, or whose mask covers all.
func (t *Text) findPadding(rows []*Row) {
	pad := t.Pad
	if pad == nil || !padsAny(rows, *pad) {
		if guess, ok := guessPad(rows); ok {
			pad, t.PadGuessed = &guess, !t.IsEnd(guess)
		} else if pad == nil {
			return
		}
	}
	// Position ids may make a sample of a pack's padding.
	for _, r := range rows {
		for _, start := range r.Starts {
			for position := start; position < len(r.IDs) && len(r.IDs)-start <= Trailing(r.IDs, *pad); position++ {
				r.Padding[position] = true
			}
		}
	}
	// A token that also occurs inside rows may end one by chance.
	shortest := 1
	if occursInside(rows, *pad) {
		if shortest = 3; !t.IsEnd(*pad) {
			return
		}
	}
	for _, r := range rows {
		if slices.Contains(r.Padding, true) {
			continue
		}
		start := len(r.IDs) - Trailing(r.IDs, *pad)
		if len(r.IDs)-start < shortest {
			start = len(r.IDs)
		}
		if t.IsEnd(*pad) || t.PadGuessed {
			start++ // the first may be the end token
		}
		leading := slices.IndexFunc(r.IDs, func(id int) bool { return id != *pad })
		for position := range r.IDs {
			r.Padding[position] = position >= start || position < leading && leading >= max(2, shortest)
		}
	}
}

func (t *Text) IsEnd(id int) bool { return t.EOS != nil && *t.EOS == id }

// Trailing counts the copies of an id at a row's end.
func Trailing(ids []int, id int) (n int) {
	for n < len(ids) && ids[len(ids)-1-n] == id {
		n++
	}
	return n
}

func padsAny(rows []*Row, id int) bool {
	return slices.ContainsFunc(rows, func(r *Row) bool { return r.IDs[0] == id || Trailing(r.IDs, id) > 0 })
}

func occursInside(rows []*Row, id int) bool {
	return slices.ContainsFunc(rows, func(r *Row) bool {
		first := slices.IndexFunc(r.IDs, func(other int) bool { return other != id })
		return first >= 0 && slices.Contains(r.IDs[first:len(r.IDs)-Trailing(r.IDs, id)], id)
	})
}

// guessPad finds a token that ends rows in runs of several lengths, and occurs nowhere else.
func guessPad(rows []*Row) (int, bool) {
	lengths := map[int]map[int]bool{}
	for _, r := range rows {
		last := r.IDs[len(r.IDs)-1]
		if run := Trailing(r.IDs, last); run >= 2 {
			if lengths[last] == nil {
				lengths[last] = map[int]bool{}
			}
			lengths[last][run] = true
		}
	}
	for _, id := range words.SortedKeys(lengths) {
		if len(lengths[id]) >= 2 && !occursInside(rows, id) {
			return id, true
		}
	}
	return 0, false
}
