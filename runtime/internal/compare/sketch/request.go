package sketch

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
)

// Request has a trainer stop after a step, and sketch each trained tensor's weight, gradient and update there.
type Request struct {
	// Step counts from 1.
	Step int    `json:"step"`
	Path string `json:"path"`
	// Nudge is the share of itself by which each weight is moved at most, before the run's first step. Seed decides how.
	Nudge float64 `json:"nudge"`
	Seed  int     `json:"seed"`
}

// Arithmetic is what decides how a step is rounded.
type Arithmetic struct {
	// Precision may also be "tf32".
	Precision string `json:"precision"`
	// Routes is set for a model with experts.
	Routes bool `json:"routes"`
	// Vocabulary is the number of terms that the loss's softmax adds up, or 0 if there is none.
	Vocabulary int `json:"vocabulary"`
}

// Answer stores what was asked for.
func (r Request) Answer(step Step, arithmetic Arithmetic) error {
	text, err := json.Marshal(arithmetic)
	return errors.Join(err, step.Write(r.Path), os.WriteFile(r.Path+".json", text, 0o666))
}

// Read takes the answer.
func (r Request) Read() (step Step, arithmetic Arithmetic, err error) {
	text, err := os.ReadFile(r.Path + ".json")
	if errors.Is(err, os.ErrNotExist) {
		return nil, arithmetic, errors.New("it made no update at that step")
	}
	if err = errors.Join(err, json.Unmarshal(text, &arithmetic)); err == nil {
		step, err = Read(r.Path)
	}
	return step, arithmetic, err
}

// Awake gives small values to a trained matrix that is all zeros, and nil for any other. While LoRA's B is zero,
// A has no gradient to compare. The values are exact in bf16, and the observer's sketcher.py computes the same.
func Awake(values []float32) []float32 {
	const prime = 1<<31 - 1
	if slices.ContainsFunc(values, func(value float32) bool { return value != 0 }) {
		return nil
	}
	awake := make([]float32, len(values))
	for i := range awake {
		x := (int64(i)*48271 + 11) % prime
		x = (x*x + 12345) % prime
		x = (x*x + 54321) % prime
		awake[i] = float32(x%255-127) / 8192
	}
	return awake
}
