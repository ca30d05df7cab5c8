/*
# wrong_preference

The rejected answer is pushed up.

## What it finds

DPO and its kin, KTO and reward models should push a chosen answer up and a rejected one down. trainspec reads each row's direction from the gradient. It learns which answer is which from the first of these that it has:

1. the dataset that you name with `--dataset SOURCE --format preference`;
2. the rows of the script's own dataset, or else its batches, by fields such as `chosen`, `rejected_ids`, or KTO's `completion` and `label`;
3. the script's variables, by such names.

A script that swaps the two while it reads its data is found only by the first.

## Why it hurts

The loss falls and the logged accuracy rises as in a right run, but the model learns the worse answers.

## Example

```python
margin = gain(rejected) - gain(chosen)
```

Instead:

```python
margin = gain(chosen) - gain(rejected)
```

## When it may be a choice

A loss with a target margin, such as IPO, pulls a pair back once it has passed that margin. So it is only a warning if some of the first step's pairs go the wrong way, and an error if nearly all do.
*/

package objective

import (
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
)

func init() {
	rule.Register(rule.Rule{
		Name: "wrong_preference", Area: rule.Objective, Topic: "chosen over rejected", Origin: record.CollatorOrigin,
		AppliesTo: []facts.Need{hasPreferences}, Requires: []facts.Need{objective.Seen}, Check: wrongPreference,
	})
}

func hasPreferences(r *facts.Run) string {
	if len(r.Lead.Preferences) > 0 || r.Dataset.Index != nil && r.Dataset.Index.HasPairs() && objective.Of(r).Kind == objective.Other {
		return ""
	}
	return objective.Is("one of preferences", objective.Preference, objective.RewardModel)(r)
}

// pushed is a row, with the direction in which the loss pushes it.
type pushed struct {
	ids    []int
	weight float64
	step   *facts.Step
}

func wrongPreference(r *facts.Run) rule.Verdict {
	source, known := "the dataset", rejectedByDataset(r)
	if x := r.Dataset.Index; x == nil || !x.HasPairs() {
		// Texts come before the ids that the script has made of them.
		if source, known = "the script's own data", rejectedByFields(r, true); len(known) < 2 {
			known = rejectedByFields(r, false)
		}
	}
	wrong := lists.Filter(known, func(row pushed) bool { return row.weight > 0 })
	isFirst := func(row pushed) bool { return row.step == known[0].step }
	if known == nil {
		return rule.Unchecked("nothing says which answers are the rejected ones; name the data with --dataset and --format preference")
	} else if atFirst := lists.Count(wrong, isFirst); atFirst == 0 || 4*len(wrong) < len(known) || 4*atFirst < lists.Count(known, isFirst) {
		return rule.Held
	}
	ids := wrong[0].ids
	return rule.Found(rule.ErrorIf(10*len(wrong) >= 9*len(known)), wrong[0].step.LastPass().At, "Rejected answers are pushed up",
		"The loss favours %d of the %s that %s calls rejected. The first ends with %s.\nThe chosen and the rejected are swapped, or a batch is split otherwise than it was joined.",
		len(wrong), words.Count(len(known), "answer"), source, r.Text().Quote(ids[max(0, len(ids)-facts.TokensAround):]...)).During(wrong[0].step)
}

func pushedRows(r *facts.Run) (rows []pushed) {
	for _, a := range lists.Filter(objective.Of(r).Answers, (*objective.Answer).IsWeighed) {
		rows = append(rows, pushed{a.IDs(), a.Weight, a.Batch.Step})
	}
	for _, b := range lists.Filter(r.ScoredRows(), func(b facts.ScoredRow) bool { return b.Weight != 0 }) {
		rows = append(rows, pushed{b.IDs, b.Weight, b.Batch.Step})
	}
	return rows
}

func rejectedByDataset(r *facts.Run) []pushed {
	return lists.Filter(pushedRows(r), func(row pushed) bool {
		return r.Dataset.Index != nil && r.Dataset.Index.IsRejected(lists.Map(row.ids, func(id int) int32 { return int32(id) }))
	})
}

// rejectedByFields goes by the longest answer that a row ends with. That must not also be a chosen one.
func rejectedByFields(r *facts.Run, wasText bool) []pushed {
	// A template may add an end token and a newline to an answer.
	const slack = 4
	answers := lists.FlatMap(r.Processes(), func(p *record.Process) []record.Preference { return p.Preferences })
	return lists.Filter(pushedRows(r), func(row pushed) (isRejected bool) {
		// A text has no prompt, so it must be long enough not to be there by chance.
		longest := map[bool]int{false: 1, true: 2}[wasText]
		for _, each := range answers {
			own := coreOf(each)
			if each.WasText == wasText && len(own) >= longest && lists.Contains(row.ids[max(0, len(row.ids)-len(own)-slack):], own) {
				isRejected, longest = !each.IsChosen && (len(own) > longest || isRejected), len(own)
			}
		}
		return isRejected
	})
}

// coreOf drops what may be padding, and a first token, which may be tokenised otherwise beside a prompt.
func coreOf(answer record.Preference) []int {
	ids := answer.IDs
	if len(ids) > 0 && !answer.WasText {
		ids = ids[:len(ids)-facts.Trailing(ids, ids[len(ids)-1])]
	}
	return ids[max(0, slices.IndexFunc(ids, func(id int) bool { return id != ids[0] })):]
}
