package optim

// LossScaler keeps fp16 gradients within range, as PyTorch's GradScaler does.
type LossScaler struct {
	Scale      float64 `json:"scale"`
	CleanSteps int     `json:"clean_steps"`
}

// NewLossScaler starts at PyTorch's scale.
func NewLossScaler() *LossScaler { return &LossScaler{Scale: 1 << 16} }

// Observe halves the scale after an overflow, and doubles it after 2,000 steps without one.
func (s *LossScaler) Observe(overflowed bool) {
	s.CleanSteps++
	switch {
	case overflowed:
		*s = LossScaler{Scale: s.Scale / 2}
	case s.CleanSteps == 2000:
		*s = LossScaler{Scale: s.Scale * 2}
	}
}
