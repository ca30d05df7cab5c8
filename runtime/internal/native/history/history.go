// Package history keeps what a run has measured so far, and writes it as the Trainer's logs.
package history

import "github.com/trainspec/trainspec/runtime/internal/native/optim"

// History is the state of a run that is not on the device. Data order and dropout follow from the number of steps.
type History struct {
	Steps   []Step            `json:"steps"`
	Evals   []Evaluation      `json:"evaluations"`
	Skipped int               `json:"skipped_steps"`
	Scaler  *optim.LossScaler `json:"loss_scaler,omitempty"` // only in fp16
}

// Step is what one optimiser step measured.
type Step struct {
	Loss             Number `json:"loss"`
	GradNorm         Number `json:"grad_norm"`
	LearningRate     Number `json:"learning_rate"`
	SupervisedTokens int    `json:"supervised_tokens"`
	// Results holds those that only some jobs have, by their names in the language.
	Results map[string]Number `json:"results,omitempty"`
	// Skipped steps overflowed in fp16. As in the Trainer, they advance neither the schedule nor Adam.
	Skipped bool `json:"skipped,omitempty"`
}

// Evaluation is one pass over the evaluation rows.
type Evaluation struct {
	Step int    `json:"step"`
	Loss Number `json:"loss"`
}

// Record adds a step.
func (h *History) Record(step Step) {
	h.Steps = append(h.Steps, step)
	if step.Skipped {
		h.Skipped++
	}
	if h.Scaler != nil {
		h.Scaler.Observe(step.Skipped)
	}
}

// LossScale is what the next step's loss is multiplied by, to keep fp16's gradients in range.
func (h *History) LossScale() float64 {
	if h.Scaler == nil {
		return 1
	}
	return h.Scaler.Scale
}
