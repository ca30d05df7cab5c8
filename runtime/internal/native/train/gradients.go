package train

import (
	"errors"
	"fmt"
	"maps"

	"github.com/gomlx/gomlx/pkg/core/dtypes"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
)

// writeGradients trains up to a step, counted from 1, and stores that step's unclipped gradients by name.
func (t *trainer) writeGradients(step int, path string) error {
	if step <= t.resumedAt || step > t.plan.TotalSteps() {
		return fmt.Errorf("the run does not take step %d itself", step)
	}
	for len(t.Steps) < step-1 && t.Err() == nil {
		t.Record(t.step())
	}
	t.loss.Accumulate(t.Engine, t.nextBatches(), t.LossScale())()
	tensors := map[string]tensor.Lazy{}
	for _, p := range t.Trained() {
		maps.Copy(tensors, p.Split(dtypes.Float32, func(w *model.Weight) tensor.Tensor {
			values := t.Gradient(w).Floats()
			for i := range values {
				values[i] /= float32(t.LossScale())
			}
			return tensor.Of(values, len(values))
		}))
	}
	return errors.Join(tensor.Write(path, tensors), t.Err())
}
