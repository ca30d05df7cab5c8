package fault

var referenceMoves = fault{
	name:        "reference_moves",
	description: "DPO's reference shares the model's weights, and so moves with them",
	needs:       "a dpo block, and two steps",
	snippet:     assertSnippet("last(run.a.reward_margin) != 0"),
	applies:     prefers,
	inject: func(s *Hooks, _ run) {
		s.ReferenceLogProb = func(reference, policy float64) float64 { return swap(s, reference, policy) }
	},
}
