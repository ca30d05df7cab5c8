package mesh

import (
	"cmp"
	"maps"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// joinStages makes one process of a pipeline's stages. Its events keep the first stage's order.
func joinStages(stages []*Group) *Group {
	if len(stages[0].Mesh.Pipeline) == 0 {
		return stages[0]
	}
	g := &Group{Process: new(*stages[0].Process), Parts: map[*record.Update][]Part{}}
	g.Weights, g.Models, g.Gaps = nil, g.Models[:min(1, len(g.Models))], map[record.Collector]string{}
	for _, stage := range stages {
		for _, m := range stage.Members {
			m.FirstWeight = len(g.Weights)
		}
		g.Members = append(g.Members, stage.Members...)
		for _, w := range stage.Weights {
			g.Weights = append(g.Weights, edited(w, func(w *record.Weight) { w.Model = min(w.Model, len(g.Models)-1) }))
		}
		maps.Copy(g.Gaps, stage.Gaps)
		g.Finished = g.Finished && stage.Finished
		if stage.Vocabulary.EOS != nil {
			g.Vocabulary = stage.Vocabulary
		}
	}
	g.Passes, g.Clips = joinChunks(stages), joinStageClips(stages)
	g.joinStageUpdates(stages)
	g.joinProbes(stages)
	return g
}

func (g *Group) firstWeight() int { return g.Members[0].FirstWeight }

// joinChunks makes one pass of each micro-batch, with the first stage's rows and the last one's loss.
func joinChunks(stages []*Group) (passes []*record.Pass) {
	joined := map[[2]int]*record.Pass{}
	for i, stage := range stages {
		for _, own := range lists.Filter(stage.Passes, func(pass *record.Pass) bool { return pass.Chunk != nil }) {
			key, first := [2]int{own.Chunk.Round, own.Chunk.MicroBatch}, stage.firstWeight()
			if joined[key] == nil && i == 0 {
				joined[key] = edited(own, func(pass *record.Pass) { pass.Reached, pass.Gradients, pass.SwitchedOff = nil, nil, nil })
				passes = append(passes, joined[key])
			}
			pass := joined[key]
			if pass == nil {
				continue
			}
			if own.Chunk.Stage == 0 && own.Calls > 0 {
				pass.Rows, pass.CalledAt, pass.Inputs = own.Rows, own.CalledAt, own.Inputs
			}
			if own.Chunk.IsLast && own.Loss != nil {
				pass.At, pass.Loss, pass.LossScale, pass.MeanWeight, pass.Labelled, pass.Tokens = own.At, own.Loss, own.LossScale, own.MeanWeight, own.Labelled, own.Tokens
				// The schedule takes its divisor out before the step, as a scaler does fp16's scale.
				if own.Chunk.Divisor > 1 {
					pass.LossScale = new(record.Number(own.LossScale.Or(1) * float64(own.Chunk.Divisor)))
				}
			}
			pass.Calls, pass.ReachesInputs, pass.DTypes = max(pass.Calls, own.Calls), false, lists.SortedSet(slices.Concat(pass.DTypes, own.DTypes))
			pass.Reached = append(pass.Reached, shifted(own.Reached, first, func(weight *int) *int { return weight })...)
			pass.Gradients = append(pass.Gradients, shifted(own.Gradients, first, func(c *record.Contribution) *int { return &c.Weight })...)
			pass.SwitchedOff = append(pass.SwitchedOff, shifted(own.SwitchedOff, first, func(off *record.SwitchedOff) *int { return &off.Weight })...)
		}
	}
	return passes
}

// shifted renumbers the weights of a stage's entries.
func shifted[T any](entries []T, by int, weight func(*T) *int) []T {
	return lists.Map(entries, func(entry T) T {
		*weight(&entry) += by
		return entry
	})
}

func joinStageClips(stages []*Group) []*record.Clip {
	clips := lists.Map(stages[0].Clips, func(clip *record.Clip) *record.Clip { return new(*clip) })
	for _, stage := range stages[1:] {
		for i, own := range stage.Clips[:min(len(clips), len(stage.Clips))] {
			clips[i].Norms = slices.Concat(clips[i].Norms, shifted(own.Norms, stage.firstWeight(), func(norm *record.ClippedNorm) *int { return &norm.Weight }))
		}
	}
	return clips
}

// joinStageUpdates pairs the stages' optimisers in their order. The first stage's last takes any that are left.
func (g *Group) joinStageUpdates(stages []*Group) {
	g.Updates = nil
	ofStep := func(stage *Group, step int) []*record.Update {
		return lists.Filter(stage.Updates, func(u *record.Update) bool { return u.Step == step })
	}
	for _, first := range stages[0].Updates {
		siblings := ofStep(stages[0], first.Step)
		joined, nth := edited(first, func(u *record.Update) { u.Others = maps.Clone(u.Others) }), slices.Index(siblings, first)
		g.Parts[joined] = slices.Clone(stages[0].Parts[first])
		for _, stage := range stages[1:] {
			own := ofStep(stage, first.Step)
			if own == nil {
				return
			} else if own = own[min(nth, len(own)):]; nth < len(siblings)-1 {
				own = own[:min(1, len(own))]
			}
			for _, u := range own {
				addUpdate(joined, u, stage.firstWeight())
				g.Parts[joined] = append(g.Parts[joined], stage.Parts[u]...)
			}
		}
		g.Updates = append(g.Updates, joined)
	}
}

func addUpdate(joined, u *record.Update, firstWeight int) {
	tensors := lists.Map(u.Tensors, func(t *record.UpdatedTensor) *record.UpdatedTensor {
		return edited(t, func(t *record.UpdatedTensor) { t.Weight, t.Group = t.Weight+firstWeight, t.Group+len(joined.Groups) })
	})
	joined.Weights = slices.Concat(joined.Weights, shifted(u.Weights, firstWeight, func(weight *int) *int { return weight }))
	joined.Tensors, joined.Groups, joined.GroupsAfter = slices.Concat(joined.Tensors, tensors), slices.Concat(joined.Groups, u.Groups), slices.Concat(joined.GroupsAfter, u.GroupsAfter)
	for weight, digest := range u.Others {
		if joined.Others != nil {
			joined.Others[weight+firstWeight] = digest
		}
	}
	if joined.Family != u.Family {
		joined.Family = ""
	}
}

// joinProbes has an answer only where every stage has one.
func (g *Group) joinProbes(stages []*Group) {
	g.Leaks, g.Influence, g.GradientChecks, g.Mixings, g.EvalDropout = map[record.Collector]*record.Leak{}, nil, nil, nil, nil
	if len(stages) < len(g.Mesh.Pipeline) {
		g.LeaveUnprobed("only some of the pipeline's stages were seen")
		g.Gaps[record.OfInfluence] = g.Gaps[record.OfFuture]
		return
	}
	byDistance := func(a, b *record.Leak) int { return cmp.Compare(a.Distance, b.Distance) }
	for _, probe := range []record.Collector{record.OfFuture, record.OfNeighbours, record.AboutPadding} {
		if leaks := ofAll(stages, func(s *Group) *record.Leak { return s.Leaks[probe] }); leaks != nil {
			g.Leaks[probe] = slices.MaxFunc(leaks, byDistance)
		}
	}
	if leaks := ofAll(stages, func(s *Group) *record.Leak { return s.Leaks[record.OfOwnToken] }); leaks != nil {
		g.Leaks[record.OfOwnToken] = slices.MinFunc(leaks, byDistance)
	}
	for i, own := range ofAll(stages, func(s *Group) *record.Influence { return s.Influence }) {
		g.Influence = cmp.Or(g.Influence, &record.Influence{})
		g.Influence.Starved = append(g.Influence.Starved, shifted(own.Starved, stages[i].firstWeight(), func(s *record.Starved) *int { return &s.Weight })...)
	}
	if all := ofAll(stages, func(s *Group) *record.GradientChecks { return s.GradientChecks }); all != nil {
		g.GradientChecks = &record.GradientChecks{Checks: lists.FlatMap(all, func(own *record.GradientChecks) []record.GradientCheck { return own.Checks })}
	}
	if all := ofAll(stages, func(s *Group) *record.Mixings { return s.Mixings }); all != nil {
		g.Mixings = &record.Mixings{Calls: lists.FlatMap(all, func(own *record.Mixings) []record.Mixing { return own.Calls })}
	}
	if all := ofAll(stages, func(s *Group) *record.EvalDropout { return s.EvalDropout }); all != nil {
		g.EvalDropout = slices.MaxFunc(all, func(a, b *record.EvalDropout) int { return len(a.StaysOn) - len(b.StaysOn) })
	}
	g.LayerReplays = lists.FlatMap(stages, func(s *Group) []*record.LayerReplay { return s.LayerReplays })
	if g.LayerReplays != nil && slices.ContainsFunc(stages, func(s *Group) bool { return s.LayerReplays == nil }) {
		g.Gaps[record.OfLayers] = cmp.Or(g.Gaps[record.OfLayers], "some stage of the pipeline is no model of transformers'")
	}
	g.Experiments = lists.FlatMap(stages, func(s *Group) []*record.Experiment { return s.Experiments })
}

func ofAll[T any](stages []*Group, answer func(*Group) *T) []*T {
	if answers := lists.Map(stages, answer); !slices.Contains(answers, nil) {
		return answers
	}
	return nil
}
