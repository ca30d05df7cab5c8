package tokenizer

import (
	"container/heap"
	"slices"
)

// absorbed replaces a token that has merged into its left neighbour.
const absorbed = -1

// applyMerges merges neighbours in place, lowest rank first and then leftmost, in O(n log n).
func applyMerges(ids []int32, merges map[[2]int32]merge) []int32 {
	n := len(ids)
	previous, next := make([]int, n), make([]int, n)
	for i := range n {
		previous[i], next[i] = i-1, i+1
	}
	mergeAt := func(left int) (merge, bool) {
		if left < 0 || next[left] == n {
			return merge{}, false
		}
		m, ok := merges[[2]int32{ids[left], ids[next[left]]}]
		return m, ok
	}
	queue := &candidates{}
	offer := func(left int) {
		if m, ok := mergeAt(left); ok {
			heap.Push(queue, candidate{m, left})
		}
	}

	for i := range n {
		offer(i)
	}
	for queue.Len() > 0 {
		c := heap.Pop(queue).(candidate)
		if m, ok := mergeAt(c.left); !ok || m.id != c.id {
			continue // one of its tokens has merged since
		}
		right := next[c.left]
		ids[c.left], ids[right] = c.id, absorbed
		next[c.left] = next[right]
		if next[right] < n {
			previous[next[right]] = c.left
		}
		offer(previous[c.left])
		offer(c.left)
	}
	return slices.DeleteFunc(ids, func(id int32) bool { return id == absorbed })
}

type candidate struct {
	merge
	left int
}

// candidates is a heap.
type candidates []candidate

func (c candidates) Len() int      { return len(c) }
func (c candidates) Swap(i, j int) { c[i], c[j] = c[j], c[i] }
func (c *candidates) Push(x any)   { *c = append(*c, x.(candidate)) }

func (c candidates) Less(i, j int) bool {
	if c[i].rank != c[j].rank {
		return c[i].rank < c[j].rank
	}
	return c[i].left < c[j].left
}

func (c *candidates) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}
