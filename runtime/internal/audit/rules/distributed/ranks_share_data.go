/*
# ranks_share_data

Ranks that should split the data all get the same rows.

## What it finds

Two data-parallel ranks take the same rows at every step.

Once an epoch has ended, as it does under [`--epochs`](../life.md), the rule also finds rows that two ranks got, or none. The usual causes are a sampler whose seed differs from rank to rank, and a wrong `num_replicas`.

## Why it hurts

Each further GPU repeats the first one's work. The real batch is smaller than you think, and so is the amount of data that the run sees.

## Example

```python
loader = DataLoader(dataset, batch_size=2)
```

Instead:

```python
loader = DataLoader(dataset, batch_size=2, sampler=DistributedSampler(dataset))
```

## When it may be a choice

Ranks that hold different parts of one model are meant to share rows. Under PyTorch's tensor and pipeline parallelism, such ranks count as one. Where trainspec cannot tell, it gives a warning.
*/

package distributed

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
)

func init() {
	rule.Register(rule.Rule{
		Name: "ranks_share_data", Area: rule.Distributed, Topic: "different rows", Watched: rule.Throughout, Origin: record.LoaderOrigin,
		AppliesTo: []facts.Need{facts.OwnRows}, Requires: []facts.Need{facts.Recorded(record.OfCalls)}, Check: ranksShareData,
	})
}

func ranksShareData(r *facts.Run) rule.Verdict {
	first := r.Finite[0]
	if len(first.Ranks) < 2 {
		return rule.Unchecked("%s", facts.AllRanks(r))
	} else if r.Text().RowKeys(first.Lead()) == nil {
		return rule.Unchecked(facts.NoRowsSeen)
	}
	earlier := map[string]int{}
	for rank := range first.Ranks {
		rows, isVaried := rowsOf(r, rank)
		if other, has := earlier[rows]; has && isVaried {
			return describeSharing(r, other, rank)
		}
		earlier[rows] = rank
	}
	return rule.Join(unevenEpoch(r), rule.Verdict{Reason: facts.Recorded(record.OfEpochs)(r)})
}

// rowsOf identifies a rank's rows at every step, and says whether they are more than one.
func rowsOf(r *facts.Run, rank int) (rows string, isVaried bool) {
	var steps [][]string
	for _, s := range r.Finite {
		if rank < len(s.Ranks) {
			steps = append(steps, words.Sorted(r.Text().RowKeys(s.Ranks[rank])))
		}
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, steps))), len(lists.SortedSet(slices.Concat(steps...))) > 1
}

func describeSharing(r *facts.Run, a, b int) rule.Verdict {
	s := r.Finite[0]
	// Ranks that hold other parts of a model, or train on other targets of one input, are not data-parallel.
	isDataParallel := r.DeclaresDataParallel() || facts.Recorded(record.OfUpdates)(r) == "" && len(facts.DifferentAtStart(s)) == 0
	sameTargets := len(s.Ranks[a].Passes) == len(s.Ranks[b].Passes) && slices.EqualFunc(r.Text().SamplesOf(s.Ranks[a]), r.Text().SamplesOf(s.Ranks[b]),
		func(x, y facts.Sample) bool { return x.Row.Supervised() == y.Row.Supervised() })
	return rule.Found(rule.ErrorIf(isDataParallel && sameTargets), s.LastPass().CalledAt, "Ranks get the same rows",
		"Ranks %d and %d take the same %s at step %d, and at every other, so the second adds nothing.%s\n"+
			"Give the loader a DistributedSampler, or seed the sampling with the rank.",
		s.RankOf(a), s.RankOf(b), words.Count(len(r.Text().RowKeys(s.Ranks[a])), "row"), s.Number, r.Text().FirstRow(s.Ranks[a])).During(s, a, b)
}
