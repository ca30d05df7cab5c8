package audit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// describe says what was seen, so that a reader can tell whether it is what they meant to train.
func (r *Run) describe() []string {
	lines := []string{r.describeModel()}
	for _, s := range r.steps {
		if line := r.describeOptimizer(s); s.previous == nil && !slices.Contains(lines, line) && len(lines) <= namesListed {
			lines = append(lines, line)
		}
	}
	return append(lines, r.describeBatches())
}

func (r *Run) describeModel() string {
	inUse := r.modelsInUse()
	var names []string
	for model, name := range r.lead.Models {
		if (inUse[model] || len(inUse) == 0) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	size := r.parameters(func(w *record.Weight) bool { return inUse[w.Model] || len(inUse) == 0 })
	line := fmt.Sprintf("model: %s, %s parameters", listed(names), humanize.Comma(size))
	if names == nil {
		line = fmt.Sprintf("model: %s parameters outside any module", humanize.Comma(size))
	}
	if trained := r.trainableParameters(); trained != size && trained > 0 {
		line += fmt.Sprintf(" (%s trained)", humanize.Comma(trained))
	}
	return fmt.Sprintf("%s, %s on %s, PyTorch %s", line, r.precision(), r.lead.Device, r.lead.Torch)
}

func (r *Run) parameters(counts func(*record.Weight) bool) (n int64) {
	for w := range latestWeights(r.lead, len(r.lead.Weights)) {
		if counts(w) {
			n += int64(w.Size())
		}
	}
	return n
}

func (r *Run) trainableParameters() int64 {
	if r.opaque() != "" {
		return r.parameters(func(w *record.Weight) bool { return w.Trainable && w.Model >= 0 })
	}
	return r.parameters(func(w *record.Weight) bool { return w.Trainable && w.Optimized })
}

func (r *Run) describeOptimizer(first *step) string {
	steps := []*step{first}
	for _, s := range r.steps {
		if s.previous == steps[len(steps)-1] {
			steps = append(steps, s)
		}
	}
	line := fmt.Sprintf("optimiser: %s, %s at a rate of %s", first.lead().Optimizer, count(len(steps), "step"), numbers(slices.Compact(rates(steps))))
	skipped := slices.DeleteFunc(slices.Clone(steps), func(s *step) bool { return !s.lead().Skipped })
	if len(skipped) > 0 {
		line += fmt.Sprintf(", %d skipped by fp16's loss scaling", len(skipped))
	}
	for _, s := range steps {
		if g := s.gradient; !s.lead().Skipped && g.clippedNorm < 0.999*g.norm() {
			return fmt.Sprintf("%s, clipped to a norm of %.3g", line, g.clippedNorm)
		}
	}
	return line
}

func (r *Run) describeBatches() string {
	s := r.steps[0]
	parts := []string{english.Plural(len(s.lead().passes), "micro-batch", "micro-batches")}
	var shapes []string
	for _, pass := range s.lead().passes {
		if len(pass.Tokens) > 0 {
			shapes = append(shapes, fmt.Sprintf("%d × %d tokens", len(pass.Tokens[0].IDs)/pass.Tokens[0].Length, pass.Tokens[0].Length))
		} else if len(pass.Rows) > 0 {
			shapes = append(shapes, count(len(pass.Rows), "row"))
		}
	}
	if shapes = slices.Compact(shapes); len(shapes) == 1 {
		parts[0] += " of " + shapes[0]
	} else if len(shapes) > 1 {
		parts[0] += " (the first has " + shapes[0] + ")"
	}
	if len(s.ranks) > 1 {
		parts[0] += fmt.Sprintf(" on each of %d ranks", len(s.ranks))
	}
	if samples := r.text.samplesOf(s.ranks...); samples != nil {
		parts = append(parts, count(len(samples), "sample"), count(r.text.supervisedAt(s), "supervised token"))
	}
	return "first step: " + strings.Join(parts, ", ")
}

func (t *text) supervisedAt(s *step) (n int) {
	for _, own := range s.ranks {
		for _, pass := range own.passes {
			n += supervisedIn(rowsOf(t.of[pass]))
		}
	}
	return n
}
