package fault

import "github.com/gomlx/gomlx/pkg/core/graph"

var wrongHeadGradient = fault{
	name:        "wrong_head_gradient",
	description: "the loss is right, but the gradient of the head's weight is halved",
	needs:       "a head that is trained",
	snippet:     probeSnippet("gradients", "a trainable head"),
	applies:     trains,
	inject: func(s *Hooks, _ run) {
		s.HeadGradient = func(gradient *graph.Node) *graph.Node { return swap(s, gradient, graph.MulScalar(gradient, 0.5)) }
	},
}
