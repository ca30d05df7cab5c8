package audit

import (
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

func notInOptimizer(r *Run) verdict {
	switch reason := r.opaque(); {
	case reason != "":
		return unchecked("%s", reason)
	case len(r.lead.Passes) == 0:
		return unchecked(noPasses)
	}
	// One that moves all the same is trained by hand, through a copy, or by another rank.
	left := r.weightsWhere(func(w *record.Weight, h history) bool { return h.reached && !w.Optimized && !h.moved })
	if left == nil {
		return held
	}
	if copies := r.weightsWhere(func(_ *record.Weight, h history) bool { return h.stepped && !h.reached }); copies != nil {
		return unchecked("the optimiser trains copies of the weights")
	}
	at, inUse := r.sound[0].lead().At, r.modelsInUse()
	stale := r.weightsWhere(func(w *record.Weight, h history) bool {
		return w.Optimized && !h.reached && !inUse[w.Model] && slices.ContainsFunc(left, func(i int) bool { return r.lead.Weights[i].Size() == w.Size() })
	})
	if stale != nil {
		return found(job.Error, at, "The optimiser holds tensors that the model no longer uses",
			"Gradients reach %s, which no optimiser holds and no step changes. The optimiser holds %s of the same sizes, which get none.\n"+
				"Make the optimiser last: after wrapping the model in FSDP, copying it or replacing its layers.",
			weightNames(r.lead, left), count(len(stale), "tensor"))
	}
	// Leaving out most of a model is a way to train only its head, and all of one a way to use it as a teacher.
	var forgotten []int
	for model := range r.lead.Models {
		own := slices.DeleteFunc(slices.Clone(left), func(i int) bool { return r.lead.Weights[i].Model != model })
		trained := r.weightsWhere(func(w *record.Weight, _ history) bool { return w.Model == model && w.Optimized })
		if len(own) < len(trained) {
			forgotten = append(forgotten, own...)
		}
	}
	if forgotten != nil {
		left = forgotten
	}
	return found(errorIf(forgotten != nil), at, "Tensors get gradients, but are in no optimiser",
		"No step changes %s.\nAdd them to the optimiser. If they are meant to stay, set requires_grad to False, which also keeps their gradients out of clipping.",
		weightNames(r.lead, left))
}
