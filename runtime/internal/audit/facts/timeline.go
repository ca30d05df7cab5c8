package facts

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
)

// PhaseKind is one of the things that a script does.
type PhaseKind string

// The kinds of phase.
const (
	Train    PhaseKind = "train"
	Evaluate PhaseKind = "evaluate"
	Sampling PhaseKind = "sample"
	Save     PhaseKind = "save"
	Load     PhaseKind = "load"
)

// Phase is a stretch of the first rank's time, in which it does one kind of thing.
type Phase struct {
	Kind  PhaseKind
	Steps []*Step
	Calls []Call
}

// Call stands for like calls of a model, or of a part of it.
type Call struct {
	*record.Calls
	Model *Model
}

// Model is a module that the script trains, or only calls, as it does a teacher.
type Model struct {
	// Name is unique within a run.
	Name    string
	Trained bool
}

func (r *Run) findPhases() (phases []Phase) {
	events := map[int]Phase{}
	for _, call := range r.callsOfModels() {
		events[call.Order] = Phase{Kind: r.kindOf(call), Calls: []Call{call}}
	}
	for _, pass := range r.Lead.Passes {
		events[pass.Order] = Phase{Kind: Train}
	}
	for _, s := range r.Steps {
		if s.Lead().Process == r.Lead {
			events[s.Lead().Order] = Phase{Kind: Train, Steps: []*Step{s}}
		}
	}
	for _, save := range r.Lead.Saves {
		events[save.Order] = Phase{Kind: Save}
	}
	for _, load := range r.Lead.Loads {
		events[load.Order] = Phase{Kind: Load}
	}
	for _, order := range words.SortedKeys(events) {
		if event, last := events[order], len(phases)-1; last >= 0 && phases[last].Kind == event.Kind {
			phases[last].Steps, phases[last].Calls = append(phases[last].Steps, event.Steps...), append(phases[last].Calls, event.Calls...)
		} else {
			phases = append(phases, event)
		}
	}
	return phases
}

// callsOfModels knows a model by its weights. One that is not in the catalog is known by its first.
func (r *Run) callsOfModels() (calls []Call) {
	times := map[string]int{}
	newModel := func(name string, trained bool) *Model {
		if times[name]++; times[name] > 1 {
			name = fmt.Sprintf("%s (%d)", name, times[name])
		}
		return &Model{name, trained}
	}
	var listed []*Model
	inUse, byWeight := r.ModelsInUse(), map[int64]*Model{}
	for number, name := range r.Lead.Models {
		listed = append(listed, newModel(name, inUse[number]))
	}
	for _, w := range r.Lead.Weights {
		if w.Model >= 0 {
			byWeight[w.Address] = listed[w.Model]
		}
	}
	for _, c := range r.Lead.Calls {
		if c.FirstWeight == 0 {
			continue // it has no weights, as a loss or an activation that the script calls for itself
		}
		if byWeight[c.FirstWeight] == nil {
			byWeight[c.FirstWeight] = newModel(c.Module, false)
		}
		calls = append(calls, Call{c, byWeight[c.FirstWeight]})
	}
	return calls
}

// kindOf tells an evaluation from the calls without gradients that a step needs, such as a teacher's.
func (r *Run) kindOf(call Call) PhaseKind {
	switch {
	case call.Continued > 0:
		return Sampling
	case call.Gradients || r.servesNextPass(call) || (call.Training || !call.Model.Trained) && r.comesEveryStep(call):
		return Train
	}
	return Evaluate
}

// servesNextPass is true for a call that takes the next backward pass's rows, or comes after its forward pass.
func (r *Run) servesNextPass(call Call) bool {
	earlier := Between(r.Lead.Passes, 0, call.Order)
	if len(earlier) == len(r.Lead.Passes) {
		return false
	}
	next, since := r.Lead.Passes[len(earlier)], 0
	if len(earlier) > 0 {
		since = earlier[len(earlier)-1].Order
	}
	return len(call.Rows) > 0 && slices.Contains(next.Rows, call.Rows[0]) ||
		slices.ContainsFunc(Between(r.Lead.Calls, since, call.Order), func(c *record.Calls) bool { return c.Gradients })
}

func (r *Run) comesEveryStep(call Call) bool {
	times := lists.Count(r.Lead.Calls, func(other *record.Calls) bool {
		return other.FirstWeight == call.FirstWeight && SamePlace(other.At, call.At)
	})
	return times >= max(2, len(PrimarySteps(r.Steps)))
}

// LearnsFromSamples is true for a script that trains on what its model generates, or on rewards of both signs.
func (r *Run) LearnsFromSamples() bool {
	isSampling := func(phase Phase) bool { return phase.Kind == Sampling }
	isCrossEntropy := func(b *MicroBatch) bool { return numeric.Near(b.ShareOfLoss.Or(0), 1, 0.25) }
	phases := r.Timeline()
	firstStep := slices.IndexFunc(phases, func(phase Phase) bool { return phase.Steps != nil })
	return slices.ContainsFunc(phases[:max(0, firstStep)], isSampling) && !slices.ContainsFunc(r.Text().Batches, isCrossEntropy) || r.Text().otherLoss == bothSigns
}
