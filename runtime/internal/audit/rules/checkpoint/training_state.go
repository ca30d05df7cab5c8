package checkpoint

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// lacksWeights looks at all ranks, since one may save the weights for the others.
func (c checkpoint) lacksWeights(r *facts.Run) rule.Verdict {
	state := lists.Find(c.saves, func(save *record.Save) bool { return save.HasOptimizer })
	if state == nil || len(c.trained()) == 0 {
		return rule.Held
	}
	// The weights may be written by a rank that was not seen, or by a thread that gets to them some steps later.
	if r.Lead.Rank != 0 || r.Lead.IsWindow && state.InBackground && !state.HasCounter {
		return rule.Unchecked("only a part of the checkpoint was seen")
	}
	for _, other := range lists.FlatMap(r.Processes(), checkpoints) {
		if other.steps == c.steps && slices.ContainsFunc(other.saves, func(save *record.Save) bool { return save.Elements > 0 }) {
			return rule.Held
		}
	}
	// A file of only the optimiser's state may lie beside weights that were written in a way that is not watched.
	return rule.Found(rule.ErrorIf(state.HasCounter), state.At, "A saved training state lacks the weights",
		"%s holds the optimiser's state, and nothing that is saved with it holds the model's.\nSave model.state_dict() with it.", c.name(state))
}

var stepInName = regexp.MustCompile(`(?i)(?:step|checkpoint-|iter)[-_=]?0*(\d{1,9})`)

// namedStep is -1 if the file names none.
func namedStep(save *record.Save) int {
	if save.NamedStep != nil {
		return *save.NamedStep
	}
	step := -1
	if name := filepath.Join(filepath.Base(filepath.Dir(save.Path)), filepath.Base(save.Path)); save.InBackground {
		for _, match := range stepInName.FindAllStringSubmatch(name, -1) {
			step, _ = strconv.Atoi(match[1])
		}
	}
	return step
}

// heldStep is the last step after which the weights had the values that a file holds, or -1.
func (c checkpoint) heldStep(save *record.Save) int {
	for _, u := range slices.Backward(c.process.Updates) {
		moved := lists.Find(u.Tensors, func(t *record.UpdatedTensor) bool { return !numeric.EqualBits(t.Before.Values, t.After.Values) })
		if moved != nil && slices.ContainsFunc(save.Entries, func(e record.SavedEntry) bool {
			return e.Size == c.process.Weights[moved.Weight].Size() && numeric.EqualBits(e.Values, moved.After.Values)
		}) {
			return u.Step
		}
	}
	return -1
}

func (c checkpoint) outrunByTraining() (v rule.Verdict) {
	const fix = "A state_dict() is no copy. Clone its tensors at the step that it is meant to hold."
	for _, save := range c.saves {
		named, held := namedStep(save), c.heldStep(save)
		// A script may count its steps from 0.
		isLater := named >= 0 && held > named+1
		switch file := cmp.Or(save.Path, "A checkpoint"); {
		case isLater && save.SharesWeights:
			v = rule.Join(v, rule.Found(rule.ErrorIf(save.InBackground), save.At, "A checkpoint is not of the step that it names", "%s names step %d, and holds the weights of step %d.\n%s", file, named, held, fix))
		case save.InBackground && save.SharesWeights:
			v = rule.Join(v, rule.Found(job.Warning, save.At, "A background save reads the live weights", "%s is written in another thread, from tensors that the next steps change.\n%s", file, fix))
		}
	}
	return v
}

// isMeant is true for an earlier step that the file names, and for an average that the script is seen to keep.
func (c checkpoint) isMeant(f fate, save *record.Save) bool {
	if f == savedEarlier {
		return save.InBackground || namedStep(save) == c.heldStep(save) && namedStep(save) >= 0
	}
	return c.process.Copies != nil && slices.ContainsFunc(c.process.Copies.Networks, func(each *record.Copy) bool {
		// Stochastic weight averaging begins only late in a training.
		mayDiffer := f == savedOtherwise || f == savedUnseen || f == savedInitial && each.Role == "swa"
		return mayDiffer && each.SavedAfter >= c.steps && each.Role != "" && !strings.HasPrefix(each.Role, "ref")
	})
}
