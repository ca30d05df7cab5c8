package audit

import (
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/job"
)

const mostRowsShown, mostTokensShown = 8, 1024

// weighBatch takes a micro-batch that has some weight, from a step that a finding names if there is one.
func weighBatch(r *facts.Run, findings []job.Finding) *job.WeighedBatch {
	t := r.Text()
	if len(t.Batches) == 0 || !t.FitsTargets() {
		return nil
	}
	trained := lists.Filter(t.Batches, func(b *facts.MicroBatch) bool { return facts.SupervisedIn(b.Rows) > 0 })
	named := lists.Filter(trained, func(b *facts.MicroBatch) bool {
		return slices.ContainsFunc(findings, func(f job.Finding) bool { return slices.Contains(f.Steps, b.Step.Number) })
	})
	b := slices.Concat(named, trained, t.Batches)[0]
	shown := &job.WeighedBatch{Step: b.Step.Number, IsCut: len(b.Rows) > mostRowsShown || b.Length > mostTokensShown}
	for _, row := range b.Rows[:min(len(b.Rows), mostRowsShown)] {
		var weighed job.WeighedRow
		for position, id := range row.IDs[:min(b.Length, mostTokensShown)] {
			text := t.Decode([]int{id})
			weighed.Text += text
			weighed.Tokens = append(weighed.Tokens, job.WeighedToken{Bytes: len(text), Weight: row.Weight(position - max(0, t.Ahead)), IsPadding: row.Padding[position]})
		}
		shown.Rows = append(shown.Rows, weighed)
	}
	return shown
}
