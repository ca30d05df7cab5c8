package runtime

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit"

	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/internal/native/checkpoint"
	"github.com/trainspec/trainspec/runtime/job"
)

// side is one of two runs whose tensors are compared.
type side struct {
	job.Finished
	role string
	// before counts the steps that came from a checkpoint, and last is the last that it took.
	before, last int

	sketches   sketch.Step
	arithmetic sketch.Arithmetic
}

func (s *side) isNative() bool { return s.Job.Trainer.Name == job.Native }

// lineUp finds the step to compare: the first that both runs take themselves, and that tells something.
func lineUp(baseline, candidate job.Finished) (sides [2]*side, step int, err error) {
	sides = [2]*side{{Finished: baseline, role: "baseline"}, {Finished: candidate, role: "candidate"}}
	for _, s := range sides {
		if err := s.countSteps(); err != nil {
			return sides, 0, fmt.Errorf("the %s: %w", s.role, err)
		}
	}
	for i, s := range sides {
		// As with curves, a run whose steps have no numbers ends where the other does.
		if resumed := s.Result.Resumption; resumed != nil && resumed.Unnumbered {
			s.before = max(0, sides[1-i].last-s.last)
			s.last += s.before
		}
	}
	a, b := sides[0], sides[1]
	for number := max(a.before, b.before) + 1; number <= min(a.last, b.last); number++ {
		switch {
		case a.isIdle(number) || b.isIdle(number):
		case at(a.Result.LearningRate, a, number, 1) != 0 || at(b.Result.LearningRate, b, number, 1) != 0:
			return sides, number, nil
		case step == 0:
			step = number // it has gradients, at least
		}
	}
	if step == 0 {
		err = errors.New("there is no step at which both runs have a finite gradient")
	}
	return sides, step, err
}

func (s *side) countSteps() (err error) {
	j := s.Job
	switch j.OutputDir = s.Result.OutputDir; {
	case j.Trainer.Observe:
		watched, err := readRecording(&j)
		if err != nil {
			return err
		}
		before, own := audit.Steps(watched)
		s.before, s.last = before, before+own
		return nil
	case !s.isNative() && j.Trainer.Name != job.Transformers:
		return fmt.Errorf("the trainer %q does not show its tensors", j.Trainer.Name)
	}
	if s.last = len(s.Result.Loss); j.ResumeFrom == "" {
		return nil
	}
	if s.isNative() {
		if j.ResumeFrom, err = checkpoint.Find(j.ResumeFrom); err != nil {
			return err
		}
	}
	text, err := os.ReadFile(filepath.Join(j.ResumeFrom, "trainer_state.json"))
	if err != nil {
		return err
	}
	// Python writes a bare NaN, which is no JSON.
	match := globalStep.FindSubmatch(text)
	if match == nil {
		return fmt.Errorf("%s does not say how many steps it holds", j.ResumeFrom)
	}
	return json.Unmarshal(match[1], &s.before)
}

var globalStep = regexp.MustCompile(`"global_step":\s*(\d+)`)

// isIdle holds for a step that has no token to learn from, or whose gradient overflows.
func (s *side) isIdle(step int) bool {
	norm := at(s.Result.GradNorm, s, step, 1)
	return slices.Contains(s.Result.SkippedSteps, step) || math.IsNaN(norm) || math.IsInf(norm, 0) || at(s.Result.SupervisedTokens, s, step, 1) == 0
}

// at reads a curve that has every step, or every one after the checkpoint.
func at[T any](curve []T, s *side, step int, unknown T) T {
	if len(curve) != s.last && len(curve) != s.last-s.before {
		return unknown
	}
	return curve[step-1-(s.last-len(curve))]
}
