package facts

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// Resume is a script that was started again from one of its checkpoints.
type Resume struct {
	// Unchecked says why it was not. All is empty if that was not asked for.
	Unchecked string
	// Saver has written Checkpoint, and has then gone on to the step Next. Resumed should begin with that step.
	Saver, Resumed *Run
	Checkpoint     string
	Next           *Step
}

// Unrestored is something that a resumed run does not have as the first run had it.
type Unrestored struct {
	Severity job.Severity
	// What completes "Resuming does not restore".
	What, Evidence, Fix string
	Tensors             []string
}

// Unrestored compares the runs where they should meet. whole may have more steps after that than Saver.
func (m Resume) Unrestored(whole *Run) (all []Unrestored) {
	for _, steps := range BySeries(m.Resumed.Steps) {
		if next := m.counterpart(steps[0]); next != nil {
			all = slices.Concat(all, unrestoredState(next, steps[0]), unrestoredSchedule(next, steps, whole))
		}
	}
	all = slices.Concat(all, m.unrestoredScale(), m.unrestoredAverages(), m.unrestoredData())
	if all == nil {
		return m.otherLoss()
	}
	return all
}

func (m Resume) first() *Step { return m.Resumed.Steps[0] }

// counterpart is the same optimiser's first step after the checkpoint.
func (m Resume) counterpart(resumed *Step) *Step {
	later := m.Saver.Steps[slices.Index(m.Saver.Steps, m.Next):]
	if same := lists.Find(later, func(s *Step) bool { return s.Lead().Series == resumed.Lead().Series }); same != nil || resumed != m.first() {
		return same
	}
	return m.Next
}

func unrestoredState(next, resumed *Step) (all []Unrestored) {
	var other, rounded, state []string
	isInitial, isEmpty := true, true
	for rank := range min(len(next.Ranks), len(resumed.Ranks)) {
		was, is := next.Ranks[rank], resumed.Ranks[rank]
		for i := range min(len(was.Tensors), len(is.Tensors)) {
			a, b, name := was.Tensors[i].Before, is.Tensors[i].Before, WeightName(was.Process, was.Tensors[i].Weight)
			weight := was.Process.Weights[was.Tensors[i].Weight]
			switch {
			case numeric.EqualBits(a.Values, b.Values):
			case numeric.IsRounded(a.Values, b.Values, "bfloat16") || numeric.IsRounded(a.Values, b.Values, "float16"):
				rounded = append(rounded, name)
			default:
				other, isInitial = append(other, name), isInitial && numeric.EqualBits(b.Values, weight.Initial)
			}
			if !SameState(a, b, weight.DType) {
				state, isEmpty = append(state, name), isEmpty && !HasMoments(b)
			}
		}
	}
	other, rounded, state = lists.SortedSet(other), lists.SortedSet(rounded), lists.SortedSet(state)
	if other != nil {
		all = append(all, Unrestored{job.Error, "the weights", fmt.Sprintf("The resumed run starts with %s for %s.", either(isInitial, "the initial values", "other values"), words.Listed(other)),
			"Load the model's state_dict into the model that then trains, and initialise nothing afterwards.", other})
	} else if rounded != nil {
		all = append(all, Unrestored{job.Warning, "the weights in full", fmt.Sprintf("It has %s only as rounded to half precision.", words.Listed(rounded)), "Save them in the precision in which they are trained.", rounded})
	}
	if state != nil {
		all = append(all, Unrestored{job.Error, "the state of " + next.Lead().Optimizer, fmt.Sprintf("The optimiser starts with %s for %s.", either(isEmpty, "no moments", "other moments or step counts"), words.Listed(state)),
			"Save each optimiser's state_dict(), on every rank that holds a part of it, and load it into the optimiser that then trains.", state})
	}
	return all
}

func either(condition bool, then, otherwise string) string {
	if condition {
		return then
	}
	return otherwise
}

// SameState allows for load_state_dict, which casts moments to their weight's type.
func SameState(left, found record.State, dtype string) bool {
	for name, moment := range left.Moments {
		if !numeric.IsRounded(moment, found.Moments[name], dtype) && (found.Moments[name] != nil || !numeric.AllZero(moment)) {
			return false
		}
	}
	return left.Count.Or(0) == found.Count.Or(0)
}

func unrestoredSchedule(next *Step, resumed []*Step, whole *Run) []Unrestored {
	const what, fix = "the schedule", "Save the scheduler's state_dict() once it has stepped, and load it after the optimiser's. A rate that is set by hand needs the step's number."
	was, is := next.Lead().Scheduler, resumed[0].Lead().Scheduler
	expected := []*Step{next}
	// A rate that follows the evaluations may differ from one run to another.
	if was == nil || !strings.Contains(was.Name, "Plateau") {
		expected = append(expected, lists.Filter(whole.Steps, func(s *Step) bool { return s.Lead().Series == next.Lead().Series && s.Number > next.Number })...)
	}
	n := min(len(expected), len(resumed))
	for i := range n {
		sameRates := slices.EqualFunc(expected[i].Lead().Groups, resumed[i].Lead().Groups, func(a, b map[string]record.Number) bool {
			return numeric.Near(float64(b["lr"]), float64(a["lr"]), 1e-5)
		})
		if !sameRates {
			return []Unrestored{{job.Error, what, fmt.Sprintf("From step %d on, the learning rate should be %s, and is %s.", next.Number, words.Numbers(Rates(expected[:n])), words.Numbers(Rates(resumed[:n]))), fix, nil}}
		}
	}
	if was != nil && is != nil && was.Length != nil && was.Position != is.Position {
		return []Unrestored{{job.Error, what, fmt.Sprintf("%s should be at its step %g, and is at %g. The rate is the same for now.", was.Name, was.Position, is.Position), fix, nil}}
	}
	return nil
}

// firstPasses are those of the step at which the runs should meet.
func (m Resume) firstPasses() (was, is *record.Pass) {
	if len(m.Next.Lead().Passes) == 0 || len(m.first().Lead().Passes) == 0 {
		return &record.Pass{}, &record.Pass{}
	}
	return m.Next.Lead().Passes[0], m.first().Lead().Passes[0]
}

func (m Resume) unrestoredScale() []Unrestored {
	if was, is := m.firstPasses(); was.LossScale.Or(1) != is.LossScale.Or(1) {
		return []Unrestored{{job.Warning, "the loss scale", fmt.Sprintf("fp16's loss scale should be %g, and is %g.", was.LossScale.Or(1), is.LossScale.Or(1)), "Save and load the GradScaler's state_dict().", nil}}
	}
	return nil
}

func (m Resume) unrestoredAverages() (all []Unrestored) {
	if m.Saver.Lead.Copies == nil || m.Resumed.Lead.Copies == nil {
		return nil
	}
	for _, was := range m.Saver.Lead.Copies.Networks {
		is := lists.Find(m.Resumed.Lead.Copies.Networks, func(c *record.Copy) bool { return c.Name == was.Name })
		if step := m.Next.Number - 1; is != nil && len(is.Values) > 0 && step < len(was.Values) && !numeric.EqualBits(was.Values[step], is.Values[0]) {
			all = append(all, Unrestored{job.Error, "the copy " + was.Name, "This average, or target network, starts with other values than it had.", "Save its state_dict() with the model's, and load that.", nil})
		}
	}
	return all
}

func (m Resume) unrestoredData() []Unrestored {
	was, is := m.firstPasses()
	// A generator that nothing draws from makes no difference, and may have been seeded by the clock.
	otherStates := lists.Filter(slices.Sorted(maps.Keys(was.States)), func(name string) bool {
		return was.States[name] != is.States[name] && slices.ContainsFunc(m.Saver.Lead.Passes, func(pass *record.Pass) bool { return pass.States[name] != was.States[name] })
	})
	random := Unrestored{job.Note, "the random state", "The run draws other random numbers than it would have.", "To repeat a run exactly, save and load torch.get_rng_state(), and the states of any other generators.", nil}
	if sameRows(m.Saver, m.Next, m.Resumed, m.first()) {
		return lists.Filter([]Unrestored{random}, func(Unrestored) bool { return otherStates != nil })
	}
	// A script that reads its way to its place does so before any training, where nothing is cut.
	if epoch := m.Saver.EpochOf(m.Next); epoch >= 0 && m.Saver.Epochs()[epoch].IsCut && len(m.Resumed.Epochs()) > 0 && m.Resumed.Epochs()[0].Given > m.Saver.Epochs()[epoch].Given {
		return nil
	}
	evidence := fmt.Sprintf("Step %d takes other rows than it would have.", m.Next.Number)
	if earlier := lists.Find(m.Saver.Steps, func(s *Step) bool { return s.Number < m.Next.Number && sameRows(m.Saver, s, m.Resumed, m.first()) }); earlier != nil {
		evidence = fmt.Sprintf("In the place of step %d's rows, it takes those of step %d again.", m.Next.Number, earlier.Number)
	}
	epoch := m.Saver.EpochOf(m.Next)
	isWithinEpoch := epoch >= 0 && m.Next.Previous != nil && m.Saver.EpochOf(m.Next.Previous) == epoch
	// Between epochs, or without any, another random state is enough to explain other rows.
	if otherStates != nil && !isWithinEpoch && !m.hasOwnOrder() {
		random.Evidence += " " + evidence
		return []Unrestored{random}
	}
	return []Unrestored{{job.Warning, "the place in the data", evidence, "Save the epoch and the batch within it. On resuming, give the sampler that epoch, and skip the batches that are done.", nil}}
}

// hasOwnOrder is true for a sampler that takes its order from the epoch's number, and not from a generator's state.
func (m Resume) hasOwnOrder() bool {
	epochs := m.Saver.Epochs()
	return len(epochs) > 0 && epochs[0].Sampler == "DistributedSampler"
}

// sameRows goes by the indices too, since augmentation may change the rows.
func sameRows(a *Run, x *Step, b *Run, y *Step) bool {
	sameIndices := slices.EqualFunc(x.Lead().Passes, y.Lead().Passes, func(p, q *record.Pass) bool { return p.Indices != nil && q.Indices != nil && *p.Indices == *q.Indices })
	return sameIndices && len(x.Lead().Passes) > 0 || slices.Equal(words.Sorted(a.Text().RowKeys(x.Ranks...)), words.Sorted(b.Text().RowKeys(y.Ranks...)))
}

// otherLoss finds what no record shows, such as a buffer or a counter.
func (m Resume) otherLoss() []Unrestored {
	was, is := m.firstPasses()
	tolerance := 1e-3
	if m.Saver.IsHalf() {
		tolerance = 2e-2
	}
	if !slices.Equal(was.Rows, is.Rows) || len(was.Rows) == 0 || !(math.Abs(is.Loss.Or(0)-was.Loss.Or(0)) > tolerance*math.Abs(was.Loss.Or(0))) {
		return nil
	}
	return []Unrestored{{job.Warning, "something that the loss depends on", fmt.Sprintf("With the same trained weights, rows and random state, the loss should be %.4g, and is %.4g.", was.Loss.Or(0), is.Loss.Or(0)),
		"Look for a frozen weight, a buffer, a queue or a counter that the checkpoint lacks.", nil}}
}
