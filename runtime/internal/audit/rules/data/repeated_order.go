/*
# repeated_order

A shuffling loader gives every epoch the same order.

## What it finds

Two epochs begin with the same rows, although the sampler shuffles. The usual causes are a `DistributedSampler` whose `set_epoch` is never called, and a seed that is set again in each epoch.

A script without a `DataLoader` gets the finding if it shuffles within its loop over the epochs, and its batches still come round in the same order.

## Why it hurts

Each batch always has the same rows, and each rank the same part of the data. A short last batch that is dropped always loses the same rows.

## Example

```python
for epoch in range(3):
    train_one_epoch(loader)
```

Instead:

```python
for epoch in range(3):
    sampler.set_epoch(epoch)
    train_one_epoch(loader)
```

## When it may be a choice

A fixed order may be wanted, to repeat a run. It is a warning where the script shuffles by hand. A loader that does not shuffle is not judged.
*/

package data

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "repeated_order", Area: rule.Data, Topic: "new order in each epoch", Watched: rule.Throughout, Origin: record.LoaderOrigin,
		Requires: []facts.Need{facts.Recorded(record.OfEpochs, record.OfCalls)}, Check: repeatedOrder,
	})
}

// fewestIndices can be alike by chance less than once in 40,000 times.
const fewestIndices = 8

func repeatedOrder(r *facts.Run) rule.Verdict {
	epochs := r.Epochs()
	switch {
	case r.Lead.Epochs == nil:
		return rule.Unchecked(facts.NotProbed)
	case len(epochs) == 0 && r.Lead.Epochs.ShufflesByHand:
		return repeatedByHand(r)
	case len(epochs) == 0 || !epochs[0].Shuffles:
		return rule.DoesNotApply("no loader was seen to shuffle")
	case len(epochs) < 2:
		return noSecondEpoch(r)
	}
	a, b := epochs[0].FirstIndices, epochs[1].FirstIndices
	if same := lists.CommonPrefixLen(a, b); same < min(len(a), len(b)) {
		return rule.Held
	} else if same < fewestIndices && math.Pow(float64(*cmp.Or(epochs[0].Rows, new(1))), float64(same)) < 1e6 {
		return rule.Unchecked("too few rows of the second epoch were seen")
	}
	fix := "Look for a seed that is set again, or for a generator that is made anew, in each epoch."
	if strings.Contains(epochs[0].Sampler, "Distributed") {
		fix = "Call sampler.set_epoch(epoch) before each epoch."
	}
	return rule.Found(job.Error, r.Lead.Passes[0].CalledAt, "Every epoch has the same order",
		"%s shuffles, but two epochs in a row begin with the rows %s.\n%s", epochs[0].Sampler, words.Listed(lists.Map(b, strconv.Itoa)), fix)
}

func noSecondEpoch(r *facts.Run) rule.Verdict {
	if r.HasEnded() {
		return rule.DoesNotApply("the script trains for one epoch")
	}
	return rule.Unchecked("no second epoch was reached; %s", facts.ReachIt)
}

// repeatedByHand looks for the first steps' rows, in their order, at later steps.
func repeatedByHand(r *facts.Run) rule.Verdict {
	steps := facts.PrimarySteps(r.Finite)
	first := r.Text().RowKeys(steps[0].Ranks...)
	cameRound := false
	for _, s := range steps[1:] {
		keys := r.Text().RowKeys(s.Ranks...)
		if len(first) >= fewestIndices && slices.Equal(keys, first) && s.Number > 2 {
			return rule.Found(job.Warning, s.LastPass().CalledAt, "Every epoch has the same order",
				"The script shuffles in its loop, but step %d takes the rows of step 1 again, in the same order.\nGive the shuffle a seed that changes with the epoch.", s.Number).During(steps[0]).During(s)
		}
		cameRound = cameRound || slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(first, key) })
	}
	if !cameRound {
		return noSecondEpoch(r)
	}
	return rule.Held
}
