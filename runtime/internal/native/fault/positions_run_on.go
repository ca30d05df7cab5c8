package fault

import "github.com/trainspec/trainspec/runtime/internal/native/batch"

var positionsRunOn = fault{
	name:        "positions_run_on",
	description: "positions do not restart between packed samples",
	needs:       "packs of several samples",
	snippet:     probeSnippet("isolation", `sample_packing, and learned positions (architecture = "gpt2"): rotary ones hide this`),
	applies:     packs,
	inject: func(s *Hooks, _ run) {
		s.editTokens(func(t batch.Token) batch.Token {
			t.Position = t.Column
			return t
		})
	},
}
