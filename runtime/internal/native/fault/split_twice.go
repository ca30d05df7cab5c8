package fault

import (
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/native/batch"
)

var splitTwice = fault{
	name:        "split_twice",
	description: "sequence parallelism splits each rank's share again",
	needs:       "parallel.sequence above 1",
	snippet:     twinSnippet("parallel.sequence above 1", oneRank, `"supervised_tokens", "loss"`),
	applies:     cutsRows,
	inject: func(s *Hooks, r run) {
		members := r.Layout().Sequence
		s.Batch = func(b *batch.Batch) {
			share := b.Length / members
			for rank, tokens := range b.Tokens {
				lost := func(offset int) bool { return offset%share*members/share != rank%members }
				for offset, token := range tokens {
					if lost(offset) {
						tokens[offset] = swap(s, token, batch.Token{})
					}
				}
				b.Targets[rank] = slices.DeleteFunc(b.Targets[rank], func(t batch.Target) bool { return lost(t.Offset) })
			}
		}
	},
}
