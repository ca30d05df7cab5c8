package audit

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// describeReplays says which references were used.
func describeReplays(r *facts.Run) []string {
	lines := lists.FlatMap(r.Lead.LayerReplays, describeLayerReplay)
	if r.Replay.Step == nil {
		return lines
	}
	s, c, targets := r.Replay.Step, r.Replay.AsTrained, 0
	for _, row := range r.Lead.Replay.Rows {
		targets += lists.Count(row.Targets, func(target int32) bool { return target >= 0 })
	}
	line := fmt.Sprintf("replay on the built-in trainer: %d of the %s of %s", targets, words.Count(r.Text().SupervisedAt(s), "supervised token"), s.When(0))
	if layers := r.Lead.Replay.FirstLayers; layers > 0 {
		line += fmt.Sprintf(", through the first %d layers and the head", layers)
	}
	if r.Lead.Replay.Uncompiled {
		line += ", without torch.compile"
	}
	lines = append(lines, fmt.Sprintf("%s; %s", line, c.Summary()))
	if precise := c.InFP32; precise != nil {
		if line = "the same step in fp32, to see past that noise: " + precise.Summary(); precise.Outcome == job.Differ && r.Replay.Decisive != precise {
			line += ", which values stored in half precision may explain"
		}
		lines = append(lines, line)
	}
	return lines
}

func describeLayerReplay(l *record.LayerReplay) []string {
	compared := lists.Filter(l.Units, func(u record.ReplayedUnit) bool { return facts.WhyNotCompared(u) == "" })
	distances := lists.FlatMap(compared, facts.Decisive)
	if distances == nil {
		return nil
	}
	line := fmt.Sprintf("replay by layers against transformers' %s, built afresh: %s",
		l.Model, words.Count(lists.Count(compared, func(u record.ReplayedUnit) bool { return u.IsLayer }), "layer"))
	if l.Tokens > 0 {
		line += " on " + words.Count(l.Tokens, "token")
	}
	floors := slices.Max(lists.Map(distances, func(d record.Distance) record.Number { return d.Distance / d.Floor }))
	lines := []string{fmt.Sprintf("%s in %s, at most %.1f noise floors off where %d are allowed", line, l.Precision, floors, facts.LayerTolerance)}
	if l.ThroughHost {
		lines = append(lines, "that replay could not share the GPU's memory with the script, and copied the weights through the CPU's, which is slower")
	}
	if left := lists.Filter(l.Units, func(u record.ReplayedUnit) bool { return facts.WhyNotCompared(u) != "" }); len(left) > 0 {
		lines = append(lines, fmt.Sprintf("left out of that replay: %s (%s)", words.Listed(lists.Map(left, func(u record.ReplayedUnit) string { return u.Name })), facts.WhyNotCompared(left[0])))
	}
	return lines
}
