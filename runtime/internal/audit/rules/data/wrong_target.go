/*
# wrong_target

Each position is trained to predict the wrong token.

## What it finds

A language model should learn to predict the next token. This rule finds labels that are not shifted, so that each position is trained on its own token, or that are shifted twice. It reads each position's target from the gradient, so it works with any loss code, fused losses included.

It also finds:

- a masked language model whose labelled tokens are not hidden, or whose target is the mask token;
- labels on the placeholders for images, video or audio;
- most rows losing their whole answer to truncation;
- a contrastive loss over ranks whose targets lack the rank's offset;
- a student that is trained on what its teacher predicts one position off;
- a diffusion model whose target is other noise than that in its input.

## Why it hurts

Without a shift, the model learns to copy its input, and the loss falls to nearly 0. With two shifts, it learns to skip a token. Either way it generates nonsense. Models of transformers shift their `labels` themselves, so do not shift them first.

## Example

```python
loss = F.cross_entropy(logits.flatten(0, 1), labels.flatten())
```

Instead:

```python
loss = F.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten())
```

## When it may be a choice

A model that shifts its input inside cannot see a position's own token, and the rule holds. An autoencoder with a latent code rightly gives its own input. A model that reads in both directions and can simply copy gets a warning. One that changes a few tokens, as a spelling corrector does, gets a note.
*/

package data

import (
	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "wrong_target", Area: rule.Data, Topic: "targets", Watched: rule.Throughout,
		Check: wrongTarget,
	})
}

func wrongTarget(r *facts.Run) rule.Verdict {
	if o := objective.Of(r); o.Kind == objective.Distillation {
		return shiftedTeacher(o)
	}
	others, isMasked := otherTargets(r), r.Text().Mask != nil && facts.SupervisedTokens(r) == ""
	switch notNextTokens := facts.LanguageModel(r); {
	case others.Findings != nil || notNextTokens != "" && (isMasked || r.Contrasts() != nil):
		return others
	case notNextTokens != "":
		return rule.DoesNotApply("%s", notNextTokens)
	case facts.Targets(r) != "":
		return rule.Unchecked("%s", facts.Targets(r))
	case r.Text().Ahead == 0 && r.Lead.IsWindow && !r.TrainedNextTokens && !r.IsNamedLanguageModel():
		return rule.Found(job.Note, r.Text().Batches[0].Pass.CalledAt, "Each position is trained on its own token",
			"That is right for an autoencoder, and for a model that shifts its input inside. Otherwise the labels are not shifted.\nAn audit can tell which.")
	}
	return wrongShift(r)
}

func wrongShift(r *facts.Run) rule.Verdict {
	t := r.Text()
	own, measured := r.JudgeLeak(record.OfOwnToken)
	// A model that cannot see a position's own token shifts its input inside.
	if t.Ahead == 1 || t.Ahead == 0 && own == facts.NoLeak {
		return rule.Held
	}
	example, position := firstWrongTarget(t)
	if example == nil {
		return rule.Held
	}
	severity, summary := job.Error, "Each position is trained on the token after next"
	fix := "The labels are shifted twice, usually by the script and again by the model. transformers' models shift for themselves: give them labels equal to input_ids."
	if t.Ahead == 0 {
		summary = "Each position is trained on its own token"
		fix = "The model learns to copy its input. Shift the labels: compare logits[:, :-1] with ids[:, 1:]."
		switch future, _ := r.JudgeLeak(record.OfFuture); {
		case future >= facts.Leaks && isScattered(facts.RowsOf(t.Batches)):
			severity, fix = job.Error, "The tokens that have labels are not hidden, so the model copies them. Put the mask token in their place in the input."
		case future != facts.NoLeak:
			severity, fix = job.Warning, "The model can copy its input. To predict the next token, shift the labels and mask attention to later positions. "+
				"To train a masked language model, hide some of the input's tokens."
		case t.Share < facts.NearlyAll:
			severity, fix = job.Note, "That is right for a model that corrects its input. To predict the next token, shift the labels."
		case own == facts.LeakUnknown:
			severity, fix = job.Warning, fix+"\nIt is right if the model shifts its input inside, which could not be tried: "+measured+"."
		}
	}
	return rule.Found(severity, example.Batch.Pass.CalledAt, summary,
		"That holds for %.0f%% of the supervised positions.\n%s\nThere the model reads %s and is trained to give %s, not %s.\n%s",
		100*t.Share, t.Show(example, position+1), t.Quote(example.IDs[position]), t.Quote(example.Targets[position]), t.Quote(example.IDs[position+1]), fix).During(example.Batch.Step, example.Batch.Rank)
}

// isScattered is true for targets that are picked here and there, as a masked language model's are.
func isScattered(rows []*facts.Row) bool {
	starts := 0
	for _, row := range rows {
		starts += lists.Count(lists.Range(0, len(row.IDs)), func(p int) bool { return row.Trains(p) && !row.Trains(p-1) })
	}
	return 2*starts > facts.SupervisedIn(rows)
}

// firstWrongTarget prefers a position with some text before it.
func firstWrongTarget(t *facts.Text) (example *facts.Row, position int) {
	for _, r := range facts.RowsOf(t.Batches) {
		for p := range len(r.IDs) - 1 {
			if r.Trains(p) && !r.IsTarget(p+1) {
				if example, position = r, p; p >= 3 {
					return example, position
				}
			}
		}
	}
	return example, position
}
