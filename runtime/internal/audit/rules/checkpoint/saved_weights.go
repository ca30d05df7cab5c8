/*
# saved_weights

A checkpoint does not hold the trained weights.

## What it finds

What the script writes with `torch.save`, safetensors or `torch.distributed.checkpoint` is compared with the live model. The rule finds untrained values or zeros in the place of a trained weight, and a trained head that is tied to the embedding again.

It also finds:

- in a [real run](../watch.md), weights that are NaN or infinite;
- a training state that holds the optimiser's, and no weights;
- a file that holds the weights of a later step than it names;
- a save in another thread that is given the live weights, which the next steps change as it writes.

The script must save within the watched steps. [`--epochs`](../life.md) reaches its later saves, and the one at its end.

## Why it hurts

The run looks perfect, and its result is lost. You find out when you load the file.

## Example

Here `initial_model` is a copy that was made before training.

```python
torch.save(initial_model.state_dict(), "model.pt")
```

Instead:

```python
torch.save(model.state_dict(), "model.pt")
```

## When it may be a choice

An average of the weights that the script keeps in a network of its own raises no alarm. Any other values are a warning, and so are missing tensors. Weights from an earlier step, as for the best model so far, are a note.
*/

package checkpoint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// checkpoint is all that a process saves between two steps, which may be several files.
type checkpoint struct {
	process *record.Process
	saves   []*record.Save
	// steps counts the updates before it.
	steps int
}

// fate is what a checkpoint holds in the place of a trained weight.
type fate int

const (
	savedLive fate = iota
	savedEarlier
	savedOtherwise
	// savedUnseen may be from any of the steps that a real run has taken out of view.
	savedUnseen
	notSaved
	savedTied
	savedInitial
	savedZero
)

// wrappers are the parts that libraries add to a weight's name, or drop from it, when they save.
var wrappers = []string{"module", "_orig_mod", "base_model", "model", "default", "modules_to_save", "base_layer", "_checkpoint_wrapped_module"}

func init() {
	rule.Register(rule.Rule{
		Name: "saved_weights", Area: rule.Checkpoint, Topic: "saved weights", Watched: rule.Throughout,
		Requires: []facts.Need{facts.Recorded(record.OfCheckpoints, record.OfUpdates)}, Check: savedWeights, JudgesAnyRun: true,
	})
}

func savedWeights(r *facts.Run) rule.Verdict {
	var verdicts []rule.Verdict
	for _, p := range r.Processes() {
		for _, c := range checkpoints(p) {
			if v := rule.Join(c.lacksWeights(r), c.nonfinite(r), c.outrunByTraining(), c.judge()); v.Reason != nothingSaved || v.Findings != nil {
				verdicts = append(verdicts, v.Of(job.Subjects{Steps: []int{c.steps}}))
			}
		}
	}
	if verdicts == nil && r.Job.Trainer.Epochs == 0 && !r.HasEnded() {
		return rule.Unchecked("%s; %s", nothingSaved, facts.ReachIt)
	} else if verdicts == nil {
		return rule.Unchecked(nothingSaved)
	}
	return rule.Join(verdicts...)
}

const nothingSaved = "the script saved no trained weights in these steps"

func checkpoints(p *record.Process) (all []checkpoint) {
	for _, save := range p.Saves {
		steps := p.StepsBefore
		if earlier := facts.Between(p.Updates, 0, save.Order); len(earlier) > 0 {
			steps += earlier[len(earlier)-1].Step
		}
		if steps == 0 {
			continue
		} else if len(all) == 0 || all[len(all)-1].steps != steps {
			all = append(all, checkpoint{process: p, steps: steps})
		}
		all[len(all)-1].saves = append(all[len(all)-1].saves, save)
	}
	return all
}

func (c checkpoint) judge() rule.Verdict {
	fates, holder, models := map[fate][]int{}, map[fate]*record.Save{}, map[int]bool{}
	trained := c.trained()
	for _, weight := range trained {
		f, save := c.fateOf(weight)
		fates[f], holder[f] = append(fates[f], weight), cmp.Or(holder[f], save)
		models[c.process.Weights[weight].Model] = models[c.process.Weights[weight].Model] || f != notSaved
	}
	// A script may save one of its models and not another, or merge its adapters first.
	merged := c.hasMergedAdapters()
	fates[notSaved] = slices.DeleteFunc(fates[notSaved], func(weight int) bool {
		w := c.process.Weights[weight]
		return !models[w.Model] || merged && strings.Contains(w.Name, "lora_")
	})
	if missing := fates[notSaved]; len(missing) > 0 && c.hasRoomFor(missing) {
		return rule.Unchecked("%s may be saved in another form", facts.WeightNames(c.process, missing))
	}
	// Weights that start at zero, as biases and LoRA's B do, belong with the rest of an untrained copy.
	if fates[savedInitial] != nil {
		fates[savedInitial] = slices.Sorted(slices.Values(append(fates[savedInitial], fates[savedZero]...)))
		delete(fates, savedZero)
	}
	empty := slices.IndexFunc(c.saves, func(s *record.Save) bool { return len(s.Entries) == 0 && strings.Contains(s.Path, "adapter") })
	if empty >= 0 && len(trained) > 0 && len(fates[savedLive]) == 0 {
		return rule.Found(job.Error, c.saves[empty].At, "A checkpoint does not hold the trained weights", "%s holds no tensor.", c.name(c.saves[empty]))
	}
	for _, outcome := range []struct {
		fate     fate
		severity job.Severity
		holds    string
	}{
		{savedInitial, job.Error, "holds %s as they were before training.\nSave the state_dict of the model that is trained, and not of a copy."},
		{savedZero, job.Error, "holds zeros for %s, which training has moved.\nSave the state_dict of the model that is trained, after gathering any shards."},
		{savedTied, job.Error, "does not hold the trained %s: it is tied to the embedding again.\nSet tie_word_embeddings to False before merging or saving."},
		{notSaved, job.Warning, "lacks %s, which training has moved.\nThat is right if they are saved in another form, or not needed."},
		{savedOtherwise, job.Warning, "holds other values for %s than the model does.\nThat is right for an average of the weights."},
		{savedUnseen, job.Note, "holds other values for %s than the model does.\nThat is right for an average of the weights, or for the best so far."},
		{savedEarlier, job.Note, "holds %s as they were at an earlier step, as the best so far would be."},
	} {
		if weights := fates[outcome.fate]; len(weights) > 0 && !c.isMeant(outcome.fate, holder[outcome.fate]) {
			save := cmp.Or(holder[outcome.fate], c.saves[0])
			return rule.Found(outcome.severity, save.At, "A checkpoint does not hold the trained weights", "%s "+outcome.holds, c.name(save), facts.WeightNames(c.process, weights)).OfTensors(c.process, weights...)
		}
	}
	if len(fates[savedLive])+len(fates[savedEarlier])+len(fates[savedOtherwise])+len(fates[savedUnseen]) == 0 {
		return rule.Unchecked(nothingSaved)
	}
	return rule.Held
}

// nonfinite is for a save of a real run. Where the steps are in view, they show the cause.
func (c checkpoint) nonfinite(r *facts.Run) rule.Verdict {
	isBroken := func(x float32) bool { return !numeric.IsFinite(float64(x)) }
	broken := lists.Filter(c.trained(), func(weight int) bool {
		f, _ := c.fateOf(weight)
		return f == savedLive && slices.ContainsFunc(c.saves[0].Live[weight], isBroken) && !slices.ContainsFunc(c.process.Weights[weight].Initial, isBroken)
	})
	if broken == nil || r.Steps != nil {
		return rule.Held
	}
	return rule.Found(job.Error, c.saves[0].At, "A checkpoint holds weights that are not finite",
		"%s holds NaN or infinity in %s.\nThe training has diverged. Go back to an earlier checkpoint.", c.name(c.saves[0]), facts.WeightNames(c.process, broken)).OfTensors(c.process, broken...)
}

// hasRoomFor holds if the checkpoint has enough under other names, as when experts are split as they are saved.
func (c checkpoint) hasRoomFor(missing []int) bool {
	room := 0
	for _, save := range c.saves {
		room += save.Elements
		for _, e := range save.Entries {
			if slices.ContainsFunc(c.process.Weights, func(w *record.Weight) bool { return w.Size() == e.Size && sameName(e.Name, w.Name) }) {
				room -= e.Size
			}
		}
	}
	for _, weight := range missing {
		room -= c.process.Weights[weight].Size()
	}
	return room >= 0
}

func (c checkpoint) name(save *record.Save) string {
	return fmt.Sprintf("%s, saved after step %d,", cmp.Or(save.Path, "The checkpoint"), c.steps)
}

// trained lists the weights of a model that an optimiser has moved by now.
func (c checkpoint) trained() (weights []int) {
	current := facts.LatestWeights(c.process, len(c.saves[0].Live))
	for number, live := range c.saves[0].Live {
		if w := c.process.Weights[number]; current[w] && w.Optimized && w.Model >= 0 && !numeric.EqualBits(live, w.Initial) {
			weights = append(weights, number)
		}
	}
	return weights
}

func (c checkpoint) hasMergedAdapters() bool {
	for _, save := range c.saves {
		for number, live := range save.Live {
			if w := c.process.Weights[number]; !w.Trainable && !numeric.EqualBits(live, w.Initial) {
				return true
			}
		}
	}
	return false
}

// fateOf goes by value first, so that a weight may be saved under any name, and beside an average or a reference.
func (c checkpoint) fateOf(weight int) (fate, *record.Save) {
	w := c.process.Weights[weight]
	worst, holder, isLive := notSaved, (*record.Save)(nil), false
	for _, save := range c.saves {
		if weight >= len(save.Live) {
			continue
		}
		if slices.ContainsFunc(save.Entries, func(e record.SavedEntry) bool { return holds(e, w, save.Live[weight]) }) {
			isLive = true
			continue
		}
		for _, e := range save.Entries {
			if e.Size == w.Size() && sameName(e.Name, w.Name) && holder == nil {
				worst, holder = c.explain(e, weight, save), save
			}
		}
	}
	switch {
	case isLive:
		return savedLive, nil
	case holder == nil && c.isHeadBesideEmbedding(w):
		return savedTied, nil
	}
	return worst, holder
}

func (c checkpoint) explain(e record.SavedEntry, weight int, save *record.Save) fate {
	w := c.process.Weights[weight]
	switch {
	case numeric.AllZero(e.Values):
		return savedZero
	case c.isHeadBesideEmbedding(w) && slices.ContainsFunc(save.Entries, func(other record.SavedEntry) bool {
		return other.Name != e.Name && numeric.EqualBits(other.Values, e.Values)
	}):
		return savedTied
	case holds(e, w, w.Initial):
		return savedInitial
	}
	for _, u := range c.process.Updates {
		if slices.ContainsFunc(u.Tensors, func(t *record.UpdatedTensor) bool { return t.Weight == weight && holds(e, w, t.After.Values) }) {
			return savedEarlier
		}
	}
	if c.process.StepsBefore > 0 {
		return savedUnseen
	}
	return savedOtherwise
}

// isHeadBesideEmbedding holds for a linear layer whose shape is that of an embedding in the checkpoint.
func (c checkpoint) isHeadBesideEmbedding(w *record.Weight) bool {
	return w.Owner == "Linear" && slices.ContainsFunc(c.process.Weights, func(table *record.Weight) bool {
		return strings.Contains(table.Owner, "Embedding") && slices.Equal(table.Shape, w.Shape) && table.Shape[0] != table.Shape[len(table.Shape)-1] &&
			slices.ContainsFunc(c.saves, func(save *record.Save) bool {
				return slices.ContainsFunc(save.Entries, func(e record.SavedEntry) bool { return e.Size == table.Size() && sameName(e.Name, table.Name) })
			})
	})
}

// holds reports whether an entry has a weight's values, rounded to the entry's type, in this rank's shard.
func holds(e record.SavedEntry, w *record.Weight, values record.Floats) bool {
	if e.Size != w.Size() || len(e.Values) != len(values) {
		return false
	}
	return slices.EqualFunc(w.Held(e.Values), w.Held(values), func(saved, live float32) bool {
		return saved == live || float64(saved) == numeric.Stored(float64(live), e.DType) || saved != saved && live != live
	})
}

// sameName holds if one name ends with the other, once the wrappers' parts are gone.
func sameName(a, b string) bool {
	bare := func(name string) string {
		return "." + strings.Join(slices.DeleteFunc(strings.Split(name, "."), func(part string) bool { return slices.Contains(wrappers, part) }), ".")
	}
	a, b = bare(a), bare(b)
	return strings.HasSuffix(a, b) || strings.HasSuffix(b, a) && strings.Count(a, ".") > 1
}
