package audit

import (
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

const noPasses = "the gradients do not come from backward()"

func noGradient(r *Run) verdict {
	if r.lead.Engine == "FSDP1" {
		return unchecked("%s", r.opaque())
	}
	if len(r.lead.Passes) == 0 {
		return unchecked(noPasses)
	}
	inUse := r.modelsInUse()
	// A tensor that only an optimiser holds is not_in_optimizer's to report, and a model that waits its turn nobody's.
	starved := r.weightsWhere(func(w *record.Weight, h history) bool {
		return w.Trainable && inUse[w.Model] && (w.Optimized || r.lead.Engine != "") && !h.reached && !h.stepped
	})
	if starved == nil {
		return zeroGradients(r)
	}
	var matter, unsure []int
	for _, number := range starved {
		switch probe := r.starvedProbe(number); {
		case probe.Matters != nil && *probe.Matters:
			matter = append(matter, number)
		// LoRA's A does not matter for as long as its B is starved too.
		case probe.Called && strings.Contains(r.lead.Weights[number].Name, "lora_") && (probe.Matters == nil || r.mattersAny(starved)):
			matter = append(matter, number)
		case probe.Matters == nil && probe.Called:
			unsure = append(unsure, number)
		}
	}
	at, steps := r.lead.Passes[0].At, count(r.sound[len(r.sound)-1].number, "step")
	const fix = "Look for a detach(), a no_grad block, or reentrant checkpointing whose inputs need no gradient; for that, pass use_reentrant=False. " +
		"If they are meant to stay, set requires_grad to False."
	switch {
	case matter != nil:
		return found(job.Error, at, "Trainable tensors get no gradient",
			"In %s, no backward pass reaches %s, although the model computes with them.\n%s", steps, weightNames(r.lead, matter), fix)
	case unsure != nil:
		return found(job.Warning, at, "Trainable tensors get no gradient",
			"In %s, no backward pass reaches %s, although their modules run.\n%s", steps, weightNames(r.lead, unsure), fix)
	}
	return found(job.Note, nil, "Some trainable tensors go unused",
		"In %s, the loss does not depend on %s. That is right for a spare head, or for an expert that got no token.", steps, weightNames(r.lead, starved))
}

func (r *Run) mattersAny(weights []int) bool {
	return slices.ContainsFunc(r.lead.Gradients.Starved, func(s record.Starved) bool {
		return s.Matters != nil && *s.Matters && slices.Contains(weights, s.Weight)
	})
}

// modelsInUse holds the models of which some weight got a gradient.
func (r *Run) modelsInUse() map[int]bool {
	inUse := map[int]bool{}
	for _, number := range r.weightsWhere(func(w *record.Weight, h history) bool { return h.reached && w.Model >= 0 }) {
		inUse[r.lead.Weights[number].Model] = true
	}
	return inUse
}

func (r *Run) starvedProbe(weight int) record.Starved {
	if checks := r.lead.Gradients; checks != nil {
		if i := slices.IndexFunc(checks.Starved, func(s record.Starved) bool { return s.Weight == weight }); i >= 0 {
			return checks.Starved[i]
		}
	}
	return record.Starved{Called: true}
}

// zeroGradients waits for some updates, because LoRA's A has no gradient until its B has moved.
func zeroGradients(r *Run) verdict {
	dead := r.weightsWhere(func(w *record.Weight, h history) bool {
		return w.Model >= 0 && len(w.Shape) > 1 && h.reached && h.stepped && !h.nonzero && !expertsName.MatchString(w.Name)
	})
	explained := wrongAccumulation(r).finding != nil || len(r.text.batches) > 0 && supervisedIn(rowsOf(r.text.batches)) == 0
	if dead == nil || r.stepsAtARate() < 3 || explained {
		return held
	}
	return found(job.Warning, r.lead.Passes[0].At, "Gradients are exactly zero",
		"That holds for %s, at every step.\nTwo factors that both start at zero, as LoRA's A and B may, never move.", weightNames(r.lead, dead))
}
