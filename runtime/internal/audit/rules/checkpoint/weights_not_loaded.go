/*
# weights_not_loaded

Tensors that were read from a checkpoint never reach the model.

## What it finds

trainspec notes the tensors that the script reads with `torch.load` or safetensors, or gives to `load_state_dict`. At the first backward pass, it looks for their values in the script's modules. A tensor is lost if no module holds it, although a weight of its shape and much the same name holds nothing that was read.

The usual cause is a prefix such as `module.` or `_orig_mod.`, which `strict=False` and `from_pretrained` pass over. Another is an initialisation that runs after the loading.

## Why it hurts

The model starts from random weights in the place of trained ones. The loss falls all the same, from higher up.

## Example

```python
model.load_state_dict(saved, strict=False)
```

Instead:

```python
model.load_state_dict({name.removeprefix("module."): value for name, value in saved.items()})
```

## When it may be a choice

It is an error if a state that was given to a module changes nothing. A script may read a checkpoint only for its settings, so one that was merely read is a warning. A few lost tensors, such as those of a head that is meant to start anew, are a note.
*/

package checkpoint

import (
	"cmp"
	"path/filepath"
	"slices"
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
		Name: "weights_not_loaded", Area: rule.Checkpoint, Topic: "loaded weights",
		Requires: []facts.Need{facts.Recorded(record.OfLoading), facts.BackwardPasses}, Check: weightsNotLoaded,
	})
}

func weightsNotLoaded(r *facts.Run) (worst rule.Verdict) {
	if r.Lead.Checkpoints == nil || len(r.Lead.Checkpoints.Read) == 0 {
		return rule.DoesNotApply("no weights are read from a checkpoint")
	}
	reported := map[string]bool{}
	// What a module is given is mostly what was read before, and says more.
	for _, c := range slices.Backward(r.Lead.Checkpoints.Read) {
		if len(c.Lost) > 0 && !reported[c.Lost[0].MeantFor] {
			worst, reported[c.Lost[0].MeantFor] = rule.Join(worst, judgeCheckpoint(c)), true
		}
	}
	return worst
}

func judgeCheckpoint(c record.Checkpoint) rule.Verdict {
	first, severity := c.Lost[0], job.Note
	isRenamed := !strings.HasSuffix(first.MeantFor, first.Name)
	if 2*len(c.Lost) > c.Found || c.WasGiven && isRenamed {
		severity = rule.ErrorIf(c.Found == 0 && (c.WasGiven || c.File != ""))
	}
	fix := "Make the names agree, and load with strict=True, or look at the missing and unexpected keys that loading returns."
	if first.Name == first.MeantFor {
		fix = "Unless they are meant to start anew, see that they are loaded, and that no initialisation runs afterwards."
	}
	_, file := filepath.Split(c.File)
	names := lists.Map(c.Lost, func(lost record.LostTensor) string { return lost.MeantFor })
	return rule.Found(severity, c.At, "Tensors of a checkpoint do not reach the model",
		"When training starts, no module holds %d of the %s of %s. One is %s, while the model's %s holds nothing that was read.\n%s",
		c.Missing, words.Count(c.Missing+c.Found, "tensor"), cmp.Or(file, "the checkpoint"), first.Name, first.MeantFor, fix).Of(job.Subjects{Tensors: names})
}
