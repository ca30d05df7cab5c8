package noise_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/compare/noise"
	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/job"
)

// stepOf has four gradients. The first is scaled by first, and the others by rest.
func stepOf(first, rest float32) sketch.Step {
	step := sketch.Step{}
	for layer, scale := range []float32{first, rest, rest, rest} {
		step.Set(job.Gradient, fmt.Sprintf("layers.%d.weight", layer), []float32{3 * scale, -4 * scale})
	}
	return step
}

func TestOutcomes(t *testing.T) {
	half, experts := sketch.Arithmetic{Precision: "bf16"}, sketch.Arithmetic{Precision: "bf16", Routes: true}
	for name, c := range map[string]struct {
		twin, candidate sketch.Step
		arithmetic      sketch.Arithmetic
		want            job.Agreement
	}{
		"four floors off":                 {stepOf(1.01, 1.01), stepOf(1.04, 1), half, job.Agree},
		"six floors off":                  {stepOf(1.01, 1.01), stepOf(1.06, 1), half, job.Differ},
		"a twin that is lucky":            {stepOf(1, 1.01), stepOf(1.04, 1), half, job.Agree},
		"not finite":                      {stepOf(1.01, 1.01), stepOf(float32(math.NaN()), 1), half, job.Differ},
		"equal, where halving would pass": {stepOf(1.2, 1.2), stepOf(1, 1), half, job.TooNoisy},
		"one blind tensor in four":        {stepOf(1.2, 1.01), stepOf(1, 1), half, job.TooNoisy},
		"perhaps rerouted":                {stepOf(1.01, 1.01), stepOf(1.06, 1), experts, job.TooNoisy},
		// On SmolLM2, PyTorch's gradients are up to 4.3e-4 off on a CPU.
		"a long softmax":              {stepOf(1, 1), stepOf(1.0005, 1), sketch.Arithmetic{Vocabulary: 49152}, job.Agree},
		"a short softmax":             {stepOf(1, 1), stepOf(1.0005, 1), sketch.Arithmetic{Vocabulary: 259}, job.Differ},
		"a bug behind a long softmax": {stepOf(1, 1), stepOf(1.01, 1), sketch.Arithmetic{Vocabulary: 49152}, job.Differ},
		"experts in fp32":             {stepOf(1.01, 1.01), stepOf(1.06, 1), sketch.Arithmetic{Precision: "fp32", Routes: true}, job.Differ},
	} {
		floors, err := noise.Measure(stepOf(1, 1), c.arithmetic.Vocabulary, c.twin)
		if err != nil {
			t.Fatal(err)
		}
		got, err := floors.Compare(stepOf(1, 1), c.candidate, c.arithmetic)
		if err != nil || got.Outcome != c.want {
			t.Errorf("%s: got %+v and %v, want %s", name, got, err, c.want)
		}
	}
}

func TestAMissingTensorIsAnError(t *testing.T) {
	floors, err := noise.Measure(stepOf(1, 1), 0, stepOf(1, 1))
	if err != nil {
		t.Fatal(err)
	}
	fewer := stepOf(1, 1)
	delete(fewer, sketch.Key{Kind: job.Gradient, Name: "layers.2.weight"})
	if _, err := floors.Compare(stepOf(1, 1), fewer, sketch.Arithmetic{}); err == nil || !strings.Contains(err.Error(), "layers.2.weight") {
		t.Errorf("got %v", err)
	}
}

// stepOfMany has a hundred gradients. The first few are scaled by first, and the others by rest.
func stepOfMany(few int, first, rest float32) sketch.Step {
	step := sketch.Step{}
	for layer, scale := range slices.Concat(slices.Repeat([]float32{first}, few), slices.Repeat([]float32{rest}, 100-few)) {
		step.Set(job.Gradient, fmt.Sprintf("layers.%d.weight", layer), []float32{3 * scale, -4 * scale})
	}
	return step
}

// On the real SmolLM2 in bf16, right scripts have a tensor up to 7.4 floors off by the first twin alone.
func TestTwinsAreDrawnWhileATensorIsInDoubt(t *testing.T) {
	for name, c := range map[string]struct {
		precision string
		// few tensors are so many floors off. The twin of the seed noisy moves them as far.
		few, floors, noisy int
		want               job.Agreement
		draws              int
	}{
		"within the first twin's noise": {"bf16", 1, 4, -1, job.Agree, 1},
		"within the third's":            {"bf16", 1, 7, 2, job.Agree, 3},
		"a straggler":                   {"bf16", 1, 7, -1, job.TooNoisy, 6},
		"no straggler in fp32":          {"fp32", 1, 7, -1, job.Differ, 6},
		"too many for stragglers":       {"bf16", 3, 7, -1, job.Differ, 6},
		"too far for a straggler":       {"bf16", 1, 12, -1, job.Differ, 6},
		"too far for luck":              {"bf16", 1, 30, 2, job.Differ, 1},
	} {
		exact, candidate, draws := stepOfMany(0, 1, 1), stepOfMany(c.few, 1+float32(c.floors)/100, 1), 0
		twins := noise.Twins{Of: exact, Arithmetic: sketch.Arithmetic{Precision: c.precision}, Draw: func(seed int) (sketch.Step, error) {
			if draws++; seed == c.noisy {
				return stepOfMany(c.few, 1+float32(c.floors)/100, 1.01), nil
			}
			return stepOfMany(0, 1, 1.01), nil
		}}
		got, _, err := twins.Judge(exact, candidate)
		if err != nil {
			t.Fatal(err)
		}
		if got.Outcome != c.want || draws != c.draws {
			t.Errorf("%s: %s after %d twins, want %s after %d", name, got.Outcome, draws, c.want, c.draws)
		}
	}
}
