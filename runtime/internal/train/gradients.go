package train

import (
	"errors"
	"fmt"

	"github.com/trainspec/trainspec/runtime/internal/tensor"
)

// writeGradients trains up to a step, counted from 1, and stores that step's unclipped gradients by name.
func (t *trainer) writeGradients(step int, path string) error {
	if step <= t.resumedAt || step > t.plan.TotalSteps() {
		return fmt.Errorf("the run does not take step %d itself", step)
	}
	for len(t.Steps) < step-1 && t.Err() == nil {
		t.record(t.step())
	}
	t.accumulate(t.nextBatches(), t.lossScale())()
	tensors := map[string]tensor.Lazy{}
	for _, p := range t.trained() {
		tensors[p.Name] = tensor.Lazy{Shape: p.gradient.shape, Fetch: func() []byte {
			values := p.gradient.read(t.Session).Floats()
			for i := range values {
				values[i] /= float32(t.lossScale())
			}
			return tensor.Bytes(values)
		}}
	}
	return errors.Join(tensor.Write(path, tensors), t.Err())
}
