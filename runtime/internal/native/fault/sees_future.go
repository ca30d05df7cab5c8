package fault

import (
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/job"
)

var seesFuture = fault{
	name:        "sees_future",
	description: "tokens attend to later ones",
	needs:       "a model of tokens",
	snippet:     probeSnippet("causal", "nothing more"),
	applies:     func(*job.Job) bool { return true },
	inject: func(s *Hooks, r run) {
		r.useOwnMasks()
		s.editTokens(func(t batch.Token) batch.Token {
			t.Column = 0
			return t
		})
	},
}
