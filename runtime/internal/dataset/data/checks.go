package data

import (
	"hash/maphash"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
)

// check says whether an example offends, and at which token.
type check func(e example) (at int, offends bool)

// finding counts the rows that offend in one way, and keeps the first.
type finding struct {
	rows  int
	first example
	at    int
}

func (f *finding) add(e example, at int) {
	if f.rows++; f.rows == 1 {
		f.first, f.at = e, at
	}
}

func (f *finding) merge(other finding) {
	if f.rows == 0 {
		f.first, f.at = other.first, other.at
	}
	f.rows += other.rows
}

// eitherSide lets a pair offend, once, by either of its sides.
func eitherSide(examples []example, c check) finding {
	var f finding
	for i := range examples {
		for side := range examples[i].sides {
			if at, offends := c(*side); offends {
				f.add(*side, at)
				break
			}
		}
	}
	return f
}

func find(examples []example, c check) finding {
	var f finding
	for _, e := range examples {
		if at, offends := c(e); offends {
			f.add(e, at)
		}
	}
	return f
}

func isTruncated(e example) (int, bool) { return len(e.IDs), e.truncated }

func isUnsupervised(e example) (int, bool) { return len(e.IDs), e.Targets() == 0 }

func supervisesPrompt(e example) (int, bool) {
	for i, kind := range e.kinds {
		if kind.isMasked() && e.Labels[i] != Ignore {
			return i, true
		}
	}
	return 0, false
}

// masksEnd passes over the first token, which is never a target.
func masksEnd(e example) (int, bool) {
	for i := 1; i < len(e.kinds); i++ {
		if e.kinds[i] == endToken && e.Labels[i] == Ignore {
			return i, true
		}
	}
	return 0, false
}

// masksOrLacksEnd also wants the last answer to have an end token.
func masksOrLacksEnd(e example) (int, bool) {
	if at, masked := masksEnd(e); masked || e.openEnded {
		return at, masked
	}
	for i, kind := range slices.Backward(e.kinds) {
		if kind == answerToken || kind == endToken {
			return i, kind != endToken
		}
	}
	return len(e.IDs), true
}

func doublesBOS(tok *tokenizer.Tokenizer) check {
	bos, ok := int32(0), false
	if tok != nil {
		bos, ok = tok.BOSID()
	}
	return func(e example) (int, bool) { return 0, ok && e.IDs[0] == bos && e.IDs[1] == bos }
}

// rowSet holds rows' tokens by their hash.
type rowSet map[uint64][]int32

var rowSeed = maphash.MakeSeed()

func hashOf(ids []int32) uint64 {
	var hash maphash.Hash
	hash.SetSeed(rowSeed)
	for _, id := range ids {
		maphash.WriteComparable(&hash, id)
	}
	return hash.Sum64()
}

func (s rowSet) holds(e example) (int, bool) {
	ids := e.allIDs()
	return len(e.IDs), slices.Equal(s[hashOf(ids)], ids)
}

// add is a check of whether the set held the example already.
func (s rowSet) add(e example) (int, bool) {
	ids := e.allIDs()
	hash := hashOf(ids)
	held := slices.Equal(s[hash], ids)
	s[hash] = ids
	return len(e.IDs), held
}
