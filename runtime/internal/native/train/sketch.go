package train

import (
	"errors"
	"fmt"

	"github.com/trainspec/trainspec/runtime/internal/compare/noise"
	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/job"
)

// writeSketch trains up to the request's step, and answers it.
func (t *trainer) writeSketch(request sketch.Request) error {
	if request.Step <= t.resumedAt || request.Step > t.plan.TotalSteps() {
		return fmt.Errorf("it does not take step %d itself", request.Step)
	}
	for _, w := range t.Model.Weights {
		if request.Nudge > 0 && !w.NF4 && w.GPTQ == nil {
			t.SetValue(w, noise.Nudged(t.Value(w), request.Nudge, request.Seed, w.Name))
		}
	}
	for len(t.Steps) < request.Step-1 && t.Err() == nil {
		t.Record(t.step())
	}
	step, before := sketch.Step{}, map[string][]float32{}
	for _, w := range t.Trained() {
		values := t.Value(w).Floats()
		if awake := sketch.Awake(values); awake != nil && w.Shape.Rank() > 1 {
			t.SetValue(w, tensor.Of(awake, w.Shape.Dimensions...))
			values = awake
		}
		before[w.Name] = sketch.Sample(values)
		step.Set(job.Weight, w.Name, before[w.Name])
	}
	t.beforeUpdate = func() {
		for _, w := range t.Trained() {
			step.Set(job.Gradient, w.Name, sketch.Fold(t.Gradient(w).Floats()))
		}
		step.Scale(job.Gradient, 1/t.LossScale())
	}
	t.step()
	for _, w := range t.Trained() {
		update := sketch.Sample(t.Value(w).Floats())
		for i := range update {
			update[i] -= before[w.Name][i]
		}
		step.Set(job.Update, w.Name, update)
	}
	return errors.Join(t.Err(), request.Answer(step, sketch.Arithmetic{Precision: t.Precision, Routes: t.Model.HasExperts(), Vocabulary: t.Model.Vocabulary}))
}
