/*
# differs_from_reference

The model does not compute what its config describes.

## What it finds

trainspec repeats a part of the script's last step on a reference, with the script's own weights and without dropout. Outputs and gradients may each differ by 5 times their [noise floor](../checks.md#tensors), which is how far rounding alone moves them. There are two references, and the report says which were used.

**transformers' own layers** serve every architecture that it has, encoders and vision towers included. They are built afresh from the config, in a process that the script has not patched, and are compared one at a time. So the model may be of any size, sharded or quantised, and may have a plain LoRA adapter. One row is replayed, of 64 to 512 tokens, or enough to get past a sliding window of up to 2,048. The finding names the layer, the part of it, and the likely cause: a buffer or a setting that is not what the config gives, a patched class, a hook, or a kernel.

**The built-in trainer** shares no code with PyTorch, so it can also find a bug in transformers itself. It serves the [known families](../models.md), and takes the script's own rows and token weights: at least 64 tokens, and enough to get past a prompt and a sliding window, but no more than 2,048 tokens of a row. Of a model with more than 600 million parameters, it runs the first layers and the head, if those have at most 2 billion. The finding names any [known fault](../mutate.md#the-faults) that gives the script's numbers. A step in half precision or TF32 is repeated in fp32 too. That can reveal a bug which rounding hid, but never makes the rule hold.

A class of your own has no reference. In half precision, a mixture of experts is judged by its outputs and by what it passes back, since rounding sends some tokens to other experts.

## Why it hurts

A wrong RoPE base, attention scale or kernel still trains, and the loss still falls. But the saved weights then fit a different model from the one that will load them.

## Example

```python
model = AutoModelForCausalLM.from_config(config)
model.config.rope_parameters["rope_theta"] = 500_000.0  # too late
```

Instead:

```python
config.rope_parameters["rope_theta"] = 500_000.0
model = AutoModelForCausalLM.from_config(config)
```

## When it may be a choice

You may have changed the architecture on purpose, without a change of the config. A script that passes an attention mask of its own design gets only a warning. So does one that has cast a buffer, such as RoPE's frequencies, to half precision.
*/

package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "differs_from_reference", Area: rule.Model, Topic: "match with a reference",
		AppliesTo: []facts.Need{facts.HasReference}, Check: differsFromReference,
	})
}

// differsFromReference prefers a finding of the replay by layers, which is the more exact, unless the other names a fault.
func differsFromReference(r *facts.Run) rule.Verdict {
	byLayers := rule.Held
	for _, l := range r.Lead.LayerReplays {
		byLayers = rule.Join(byLayers, departingLayer(l))
	}
	c, notWhole, notByLayers := r.Replay.Decisive, facts.Replayed(r), facts.LayersReplayed(r)
	switch {
	case notWhole == "" && c.Outcome == job.Differ && (c.Fault != "" || byLayers.Findings == nil):
		return judgeDeparture(r, c).During(r.Replay.Step)
	case byLayers.Findings != nil:
		return byLayers
	case notByLayers == "" || notWhole == "" && c.Outcome == job.Agree && r.Lead.Replay.FirstLayers == 0:
		return rule.Held
	case r.Lead.LayerReplays != nil || notWhole == "" && c.Outcome == job.Agree:
		return rule.Unchecked("%s", notByLayers)
	case notWhole != "":
		return rule.Unchecked("%s", notWhole)
	}
	// fp32 cannot clear a script that does not train in it.
	return rule.Unchecked("too noisy to judge: %s", c.DescribeNoise())
}

func judgeDeparture(r *facts.Run, c *job.TensorComparison) rule.Verdict {
	step := r.Lead.Replay
	summary, detail := describeDeparture(c)
	var subjects job.Subjects
	if outputs := c.Beyond(job.Activation); outputs != nil {
		subjects.Modules = []string{outputs[0].Name}
	}
	severity, advice := job.Error, "The built-in trainer follows the model's config. Look for a patched layer, a custom kernel, or a setting that was changed after the model was built."
	switch {
	case c.Fault != "":
		advice = c.NameFault()
	case step.OwnMask:
		severity, advice = job.Warning, "The script gives the model an attention mask of its own. If that is a causal one, look for a mistake in it."
	case step.Attention != "" && step.Attention != "eager":
		advice += fmt.Sprintf(` Attention runs on %q: if attn_implementation="eager" agrees, that kernel is the cause.`, step.Attention)
	}
	v := rule.Found(severity, step.At, summary, "From the script's own weights, rows and token weights at step %d, without dropout, %s\n%s", c.Step, detail, advice)
	for _, d := range c.Beyond(job.Gradient) {
		subjects.Tensors = append(subjects.Tensors, d.Name)
	}
	// A fault that a rule finds too has that rule's name.
	if v = v.Of(subjects).Of(job.Subjects{Fault: c.Fault}).ExplainedBy(c.Fault); facts.IsBackwardOnly(c) {
		return v.ExplainedBy("wrong_gradient", "no_gradient")
	}
	return v
}

// describeDeparture follows the step forward through the layers, and then back.
func describeDeparture(c *job.TensorComparison) (summary, detail string) {
	forward, backward := c.Beyond(job.Activation, job.LogProbability), c.Beyond(job.Gradient)
	if forward != nil {
		place := "the log-probabilities are off"
		if first := forward[0]; first.Kind == job.Activation {
			place = "the first output that departs is that of " + first.Name
		} else if c.UsualFloor(job.Activation) > 0 {
			place = "every layer's output agrees, but " + place
		}
		return "The forward pass differs from the reference", fmt.Sprintf("%s: %s.\n%s", place, forward[0].Describe(), c.Table(job.LogProbability, job.Gradient))
	}
	// Every tensor before a wrong backward pass is off too. Those outside the layers may be the embedding's.
	first := slices.MaxFunc(backward, func(a, b job.TensorDistance) int {
		return cmp.Or(backwardOrder(a)-backwardOrder(b), cmp.Compare(a.Floors(), b.Floors()))
	})
	place := first.Name
	if first.Layer != nil {
		place = fmt.Sprintf("layer %d, most of all in %s", *first.Layer, first.Name)
	}
	return "The gradients differ from the reference", fmt.Sprintf("the outputs agree within their noise. Going backward, the gradients first depart at %s: %s.\n%s", place, first.Describe(), c.Table(job.Gradient))
}

// backwardOrder is higher for a tensor that the backward pass reaches sooner.
func backwardOrder(d job.TensorDistance) int {
	switch {
	case d.Layer != nil:
		return *d.Layer
	case strings.Contains(d.Name, "embed") || strings.Contains(d.Name, ".wte.") || strings.Contains(d.Name, ".wpe."):
		return -1
	}
	return 1 << 20
}
