/*
# ranks_disagree_on_data

Ranks that must share a batch do not.

## What it finds

The ranks of a tensor-parallel or context-parallel group take different rows. In a pipeline, the last stage takes its targets from other rows than the first stage's inputs. That shows where both have a `DataLoader`, or where the targets are tokens that have nothing to do with the inputs.

The usual cause is a sampler or a seed that goes by the global rank.

## Why it hurts

Each rank computes a part of every row's result. Parts of different rows are then added up as if they belonged together. Nothing fails, and the loss still falls for a while.

## Example

Here `mesh` has the axes `"dp"` and `"tp"`.

```python
generator.manual_seed(dist.get_rank())
```

Instead:

```python
generator.manual_seed(mesh["dp"].get_local_rank())
```

## When it may be a choice

A tensor-parallel plan may declare that its input is split by rows, as with `input_layouts=Shard(0)`. The rule then does not apply.
*/

package distributed

import (
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/mesh"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

const seedAdvice = "Give the sampler and the seed of the data the rank's place among the data-parallel ranks, and not its global rank."

func init() {
	rule.Register(rule.Rule{
		Name: "ranks_disagree_on_data", Area: rule.Distributed, Topic: "shared rows", Watched: rule.Throughout, Origin: record.LoaderOrigin,
		AppliesTo: []facts.Need{sharesBatches}, Requires: []facts.Need{facts.SecondRank, facts.Recorded(record.OfCalls)}, Check: ranksDisagreeOnData,
	})
}

func sharesBatches(r *facts.Run) string {
	if m := r.Lead.Mesh; len(mesh.SharingRows(m))+len(m.Context)+len(m.Pipeline) == 0 {
		return "no ranks need to share a batch"
	}
	return ""
}

func ranksDisagreeOnData(r *facts.Run) (v rule.Verdict) {
	m := r.Lead.Mesh
	if len(mesh.SharingRows(m)) > 0 {
		v = compareWithin(r, "tensor-parallel group", func(m record.Mesh) []int { return m.Tensor }, func(pass *record.Pass) []int64 {
			if pass.Chunk != nil && pass.Chunk.Stage > 0 {
				return nil
			}
			return pass.Rows
		})
	}
	if len(m.Context) > 0 {
		v = rule.Join(v, compareWithin(r, "context-parallel group", func(m record.Mesh) []int { return m.Context }, func(pass *record.Pass) []int64 { return listOf(pass.WholeBatch) }))
	}
	if len(m.Pipeline) > 0 {
		v = rule.Join(v, compareStages(r))
	}
	return v
}

func listOf(digest *int64) []int64 {
	if digest == nil {
		return nil
	}
	return []int64{*digest}
}

// compareWithin holds what identifies each rank's batches against that of the first rank of its group.
func compareWithin(r *facts.Run, kind string, group func(record.Mesh) []int, batch func(*record.Pass) []int64) rule.Verdict {
	v := rule.Unchecked("no two ranks of a %s were seen to take a batch", kind)
	for _, s := range r.Finite {
		type taken struct {
			rank    int
			batches []int64
		}
		first := map[int]taken{}
		for _, part := range lists.FlatMap(s.Ranks, func(own *facts.RankStep) []mesh.Part { return own.Parts }) {
			own := taken{part.Rank, lists.FlatMap(passesOf(part), batch)}
			if len(own.batches) == 0 || len(group(part.Mesh)) == 0 {
				continue
			}
			if lead, has := first[group(part.Mesh)[0]]; !has {
				first[group(part.Mesh)[0]] = own
			} else if v = rule.Held; !slices.Equal(lead.batches, own.batches) {
				return rule.Found(job.Error, callLine(s), "Ranks that must share a batch take different rows",
					"Ranks %d and %d are in one %s, and take different rows at step %d.\n%s", lead.rank, own.rank, kind, s.Number, seedAdvice).
					During(s).Of(job.Subjects{Ranks: []int{lead.rank, own.rank}})
			}
		}
	}
	return v
}

// passesOf lists a rank's own since its last step.
func passesOf(part mesh.Part) []*record.Pass {
	since := 0
	for _, u := range facts.Between(part.Updates, 0, part.Own.Order) {
		if u.Series == part.Own.Series {
			since = u.Order
		}
	}
	return facts.Between(part.Passes, since, part.Own.Order)
}

func compareStages(r *facts.Run) rule.Verdict {
	t := r.Text()
	if facts.Targets(r) == "" {
		return rule.Held
	}
	byIndices := compareWithin(r, "pipeline", func(m record.Mesh) []int { return m.Pipeline }, func(pass *record.Pass) []int64 {
		if pass.Chunk == nil || pass.Chunk.MicroBatch > 0 || pass.Loss == nil && (pass.Chunk.Stage > 0 || pass.Calls == 0) {
			return nil
		}
		return listOf(pass.Indices)
	})
	if byIndices.Reason == "" || facts.TokenWeights(r) != "" || !r.HasVocabularyHead() || t.Mask != nil {
		return byIndices
	}
	s := r.Finite[0]
	return rule.Found(job.Error, s.LastPass().At, "A pipeline's targets do not belong to its inputs",
		"At step %d, the last stage's targets are not the tokens that the first stage took, at any distance.\n%s", s.Number, seedAdvice).During(s)
}
