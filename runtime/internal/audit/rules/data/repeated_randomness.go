/*
# repeated_randomness

Steps, workers, epochs or ranks draw the same noise or augmentation.

## What it finds

- A step draws noise or dropout masks, and the random generator is in the same state as at an earlier step. Something sets the seed again, such as a helper that makes samples.
- The workers of a `DataLoader` draw from copies of one generator, or a worker starts each epoch from the same state. PyTorch seeds the global generators in each worker, but not one that the dataset holds.
- All ranks draw the same noise, because they have one seed.

## Why it hurts

The model sees far fewer different examples than it seems to. It can learn the noise by heart, which makes the loss look better.

## Example

```python
torch.manual_seed(0)
noise = torch.randn_like(x)
```

Instead:

```python
noise = torch.randn_like(x)
```

## When it may be a choice

One seed for all ranks is common, and costs only some variety, so it is a warning. It raises no alarm for dropout. Augmentation that is the same in each epoch is a warning too.
*/

package data

import (
	"cmp"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "repeated_randomness", Area: rule.Data, Topic: "fresh randomness", Origin: record.LoaderOrigin,
		Requires: []facts.Need{facts.Recorded(record.OfRandomness)}, Check: repeatedRandomness,
	})
}

func repeatedRandomness(r *facts.Run) rule.Verdict {
	worst, draws := rule.Verdict{Reason: facts.Experimented(r)}, false
	for _, p := range r.Processes() {
		workers := r.WorkersOf(p)
		worst, draws = rule.Join(worst, sameInWorkers(p, workers)), draws || slices.ContainsFunc(workers, func(w *record.Worker) bool { return len(w.States) > 0 })
	}
	for _, e := range r.Experiments() {
		inForward := lists.FlatMap(passesOf(r, e), func(pass *record.Pass) []string { return pass.Drawn })
		for _, generator := range lists.SortedSet(append(inForward, tracedDraws(e.Trace)...)) {
			worst, draws = rule.Join(worst, sameInSteps(r, e, generator), sameOnRanks(r, e, generator)), true
		}
	}
	if !draws && worst.Holds() {
		return rule.DoesNotApply("neither the step nor a loader's worker was seen to draw random numbers")
	}
	return worst
}

func passesOf(r *facts.Run, e *record.Experiment) []*record.Pass {
	return lists.Filter(r.Lead.Passes, func(pass *record.Pass) bool { return facts.SamePlace(pass.At, e.At) })
}

// tracedDraws needs PyTorch's generators to be seen drawing, since setting a seed also changes them.
func tracedDraws(t *record.Trace) []string {
	return lists.Filter(t.DrewFrom, func(name string) bool { return t.Noise != nil || name == "python" || name == "numpy" })
}

func sameInSteps(r *facts.Run, e *record.Experiment, generator string) rule.Verdict {
	passes := passesOf(r, e)
	earlier, last := map[int64]*facts.Step{}, passes[len(passes)-1]
	for _, s := range r.Finite {
		own := lists.Filter(s.Lead().Passes, func(pass *record.Pass) bool { return facts.SamePlace(pass.At, e.At) })
		if own == nil {
			continue
		}
		pass := own[len(own)-1]
		state, isKnown := pass.States[generator]
		// The trace is of the last such pass, and an earlier one may not have drawn.
		draws := slices.Contains(pass.Drawn, generator) || pass == last && slices.Contains(tracedDraws(e.Trace), generator)
		if first := earlier[state]; first != nil && first.Number != s.Number && draws {
			at, what := e.At, "random numbers, such as dropout's masks"
			if e.Trace.Noise != nil {
				at, what = cmp.Or(e.Trace.Noise.At, at), "from it with "+e.Trace.Noise.Name+"()"
			}
			return rule.Found(job.Error, at, "Steps draw the same random numbers",
				"Steps %d and %d leave %s in the same state, although each draws %s.\nSet the seed once, before training. Code that needs fixed numbers, such as a sampler of pictures, should use a torch.Generator of its own.",
				first.Number, s.Number, generatorName(generator), what).During(first).During(s)
		} else if isKnown {
			earlier[state] = s
		}
	}
	if len(passes) < 2 || len(r.Finite) < 2 {
		return rule.Unchecked(facts.OneStep)
	}
	return rule.Held
}

func sameOnRanks(r *facts.Run, e *record.Experiment, generator string) rule.Verdict {
	s, noise := r.Finite[len(r.Finite)-1], e.Trace.Noise
	if len(s.Ranks) < 2 || !r.DeclaresDataParallel() || noise == nil || noise.Name == "randperm" || generator != "torch" && generator != "cuda" || len(s.Lead().Passes) == 0 {
		return rule.Held
	}
	for _, other := range s.Ranks[1:] {
		if len(other.Passes) == 0 || other.Passes[0].States[generator] != s.Lead().Passes[0].States[generator] {
			return rule.Held
		}
	}
	return rule.Found(job.Warning, cmp.Or(noise.At, e.At), "All ranks draw the same random numbers",
		"At step %d, %s is in the same state on every rank, so %s() gives each the same values.\nAdd the rank to the seed once the model is built. accelerate's set_seed does that with device_specific=True.",
		s.Number, generatorName(generator), noise.Name).During(s).ExplainedBy("ranks_share_data")
}

func sameInWorkers(p *record.Process, workers []*record.Worker) (v rule.Verdict) {
	for i, a := range workers {
		for _, b := range workers[:i] {
			for _, generator := range words.SortedKeys(a.States) {
				if state, drew := b.States[generator]; !drew || state != a.States[generator] {
					continue
				}
				severity, summary := job.Error, "A loader's workers draw the same random numbers"
				if a.Number == b.Number {
					severity, summary = job.Warning, "A loader's worker draws the same random numbers in each epoch"
				}
				v = rule.Join(v, rule.Found(severity, p.Passes[0].CalledAt, summary,
					"For the %s, two first batches leave %s in the same state. Each worker gets a copy of it, at every epoch.\n"+
						"Draw from the global generators, which PyTorch seeds in each worker, or seed this one in a worker_init_fn from torch.utils.data.get_worker_info().seed.",
					a.Dataset, generatorName(generator)))
			}
		}
	}
	return v
}

func generatorName(name string) string {
	if library, isGlobal := map[string]string{"python": "Python's", "numpy": "NumPy's", "torch": "PyTorch's", "cuda": "the GPU's"}[name]; isGlobal {
		return library + " generator"
	}
	return "the generator " + name
}
