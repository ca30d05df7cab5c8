package audit

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// describe says what was seen, so that a reader can tell whether it is what they meant to train.
func describe(r *facts.Run) []string {
	return slices.Concat(describeTraining(r), describeObjective(r), describeRanks(r), describeUncompiled(r), describeLife(r), describeComparison(r))
}

func describeTraining(r *facts.Run) []string {
	lines := []string{describeModel(r)}
	for _, s := range r.Steps {
		if line := describeOptimizer(r, s); s.Previous == nil && !slices.Contains(lines, line) && len(lines) <= words.NamesListed {
			lines = append(lines, line)
		}
	}
	return append(lines, describeBatches(r))
}

func describeComparison(r *facts.Run) (lines []string) {
	if a := r.Against; a != nil && a.Departure == nil {
		lines = append(lines, fmt.Sprintf("compared: %d of the record's %s are the same in this run", a.Agreeing, words.Count(a.Recorded, "step")))
		if a.Packages != nil {
			lines = append(lines, "packages that have changed: "+strings.Join(a.Packages, ", "))
		}
	}
	if o := r.Lead.Outputs; o != nil && o.SeededByUs {
		lines = append(lines, "seed: the script sets none for PyTorch, so trainspec did")
	}
	return lines
}

// describeMethod says what trainspec did beside watching.
func describeMethod(r *facts.Run) []string {
	return slices.Concat(describeReplays(r), describeCompiler(r), describeExperiments(r))
}

func describeExperiments(r *facts.Run) (lines []string) {
	for _, e := range r.Experiments() {
		line, rows := "experiments: the step ran again on its last batch", e.Trace.Rows
		switch {
		case !e.Trace.IsWhole:
			line = "experiments: only the model's call ran again"
		case rows == nil:
		case facts.JudgeRows(rows) == facts.RowsUnknown:
			line = "experiments: the step ran again, but its rows could not be compared: " + cmp.Or(rows.Unchecked, "it gives another gradient each time, or draws random numbers for each row")
		default:
			line = fmt.Sprintf("experiments: the step ran again on %d chosen rows", rows.Count)
		}
		if len(r.Lead.Mesh.Context) > 0 {
			line += ", without context parallelism"
		}
		if e.Failure != "" {
			line += ", since " + e.Failure
		}
		lines = append(lines, line)
	}
	return slices.Compact(lines)
}

func describeUncompiled(r *facts.Run) (lines []string) {
	if first := lists.Find(r.Steps, func(s *facts.Step) bool { return len(s.Lead().Passes) > 0 && s.LastPass().Uncompiled }); first != nil {
		lines = append(lines, fmt.Sprintf("torch.compile hides the model, so the steps from %d on ran without it", first.Number))
	}
	return lines
}

func describeCompiler(r *facts.Run) (lines []string) {
	reason, worst := r.Lead.Gaps[record.OfCompiler], record.Number(0)
	for _, call := range r.Lead.Compiled {
		_, whyUnknown := r.JudgeCompiled(call)
		reason, worst = cmp.Or(reason, whyUnknown), max(worst, call.Distance)
	}
	if reason != "" {
		return append(lines, "compiled gradients could not be compared with uncompiled ones: "+reason)
	} else if r.Lead.Compiled != nil {
		return append(lines, fmt.Sprintf("compiled gradients differ from uncompiled ones by a relative %.1g", worst))
	}
	return lines
}

func describeModel(r *facts.Run) string {
	inUse := r.ModelsInUse()
	var names []string
	for model, name := range r.Lead.Models {
		if (inUse[model] || len(inUse) == 0) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	size := parameters(r, func(w *record.Weight) bool { return inUse[w.Model] || len(inUse) == 0 })
	line := fmt.Sprintf("model: %s, %s parameters", words.Listed(names), humanize.Comma(size))
	if names == nil {
		line = fmt.Sprintf("model: %s parameters outside any module", humanize.Comma(size))
	}
	if trained := trainableParameters(r); trained != size && trained > 0 {
		line += fmt.Sprintf(" (%s trained)", humanize.Comma(trained))
	}
	return fmt.Sprintf("%s, %s on %s, PyTorch %s", line, r.Precision(), r.Lead.Device, r.Lead.Torch)
}

func parameters(r *facts.Run, counts func(*record.Weight) bool) (n int64) {
	for w := range facts.LatestWeights(r.Lead, len(r.Lead.Weights)) {
		if counts(w) {
			n += int64(cmp.Or(w.Unpacked, w.Size()))
		}
	}
	return n
}

func trainableParameters(r *facts.Run) int64 {
	return parameters(r, func(w *record.Weight) bool { return w.Trainable && r.IsOptimized(w) })
}

// optimizerName adds the model that it trains, where the script has several.
func optimizerName(r *facts.Run, first *facts.Step) string {
	own := first.Lead()
	if model := own.Process.Weights[own.Weights[0]].Model; model >= 0 && len(r.ModelsInUse()) > 1 && len(facts.BySeries(r.Steps)) > 1 {
		return own.Optimizer + " for " + own.Process.Models[model]
	}
	return own.Optimizer
}

func describeOptimizer(r *facts.Run, first *facts.Step) string {
	steps := []*facts.Step{first}
	for _, s := range r.Steps {
		if s.Previous == steps[len(steps)-1] {
			steps = append(steps, s)
		}
	}
	line := fmt.Sprintf("optimiser: %s, %s", optimizerName(r, first), words.Count(len(steps), "step"))
	switch {
	case r.UpdatesNothing:
		return "optimiser: no step"
	case first.Lead().ByHand:
		line = fmt.Sprintf("optimiser: none, %s by hand", words.Count(len(steps), "step"))
	case facts.Recorded(record.OfUpdates)(r) == "" && first.HasRate():
		line += " at a rate of " + words.Numbers(slices.Compact(facts.Rates(steps)))
	}
	skipped := slices.DeleteFunc(slices.Clone(steps), func(s *facts.Step) bool { return !s.Lead().Skipped })
	if len(skipped) > 0 {
		line += fmt.Sprintf(", %d skipped by fp16's loss scaling", len(skipped))
	}
	for _, s := range steps {
		if g := s.Gradient; !s.Lead().Skipped && g.ClippedNorm < 0.999*g.Norm() {
			return fmt.Sprintf("%s, clipped to a norm of %.3g", line, clippedNorm(r, s))
		}
	}
	return line
}

// clippedNorm covers all the optimiser's steps on one gradient, since DeepSpeed takes one for each of its buffers.
func clippedNorm(r *facts.Run, s *facts.Step) (norm float64) {
	if numeric.IsRound(s.Gradient.ClippedNorm) {
		return s.Gradient.ClippedNorm
	}
	for _, each := range together(r, s) {
		norm = math.Hypot(norm, each.Gradient.ClippedNorm)
	}
	return norm
}

func describeBatches(r *facts.Run) string {
	s := r.Steps[0]
	parts := []string{english.Plural(len(s.Lead().Passes), "micro-batch", "micro-batches")}
	var shapes []string
	for _, pass := range s.Lead().Passes {
		if len(pass.Tokens) > 0 {
			shapes = append(shapes, fmt.Sprintf("%d × %d tokens", len(pass.Tokens[0].IDs)/pass.Tokens[0].Length, pass.Tokens[0].Length))
		} else if len(pass.Rows) > 0 {
			shapes = append(shapes, words.Count(len(pass.Rows), "row"))
		}
	}
	if shapes = slices.Compact(shapes); len(shapes) == 1 {
		parts[0] += " of " + shapes[0]
	} else if len(shapes) > 1 {
		parts[0] += " (the first has " + shapes[0] + ")"
	}
	if len(s.Ranks) > 1 && len(s.Lead().Parts) > 1 {
		parts[0] += fmt.Sprintf(" on each of %d groups of ranks", len(s.Ranks))
	} else if len(s.Ranks) > 1 {
		parts[0] += fmt.Sprintf(" on each of %d ranks", len(s.Ranks))
	}
	if samples := r.Text().SamplesOf(s.Ranks...); samples != nil && r.Text().FitsTargets() {
		parts = append(parts, words.Count(len(samples)/max(1, len(r.Lead.Mesh.Context)), "sample"), words.Count(r.Text().SupervisedAt(s), "supervised token"))
	}
	return "first step: " + strings.Join(parts, ", ")
}

func describeTimeline(r *facts.Run) (phases []job.ScriptPhase) {
	if facts.Recorded(record.OfCalls, record.OfCheckpoints)(r) != "" {
		return nil
	}
	steps := r.Lead.StepsBefore
	for _, phase := range r.Timeline() {
		described := job.ScriptPhase{Kind: string(phase.Kind), AfterStep: steps, Steps: len(facts.PrimarySteps(phase.Steps)), Calls: map[string]int{}}
		for _, call := range phase.Calls {
			described.Calls[call.Model.Name] += call.Count
		}
		phases, steps = append(phases, described), steps+described.Steps
	}
	return phases
}
