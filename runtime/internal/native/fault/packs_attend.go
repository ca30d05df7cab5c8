package fault

import "github.com/trainspec/trainspec/runtime/internal/native/batch"

var packsAttend = fault{
	name:        "packs_attend",
	description: "packed samples attend to each other",
	needs:       "packs of several samples",
	snippet:     probeSnippet("isolation", "sample_packing, with room for two samples in a pack"),
	applies:     packs,
	inject: func(s *Hooks, r run) {
		r.useOwnMasks()
		s.editTokens(func(t batch.Token) batch.Token {
			t.Sample = 1
			return t
		})
	},
}
