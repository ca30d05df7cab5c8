package baseline

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/internal/compare/noise"
	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/job"
)

// Rerun runs the script again, with each weight moved by up to a share of itself. The seed decides how.
type Rerun func(nudge float64, seed int) (*facts.Run, error)

// comparison holds a run against an old record. Its twins differ from it only by rounding, and are run only when they are needed.
type comparison struct {
	run      *facts.Run
	old, new *Record
	rerun    Rerun
	twins    []*Record
}

// Compare judges step after step, up to the first that is not shown to be the same.
func Compare(old *Record, r *facts.Run, rerun Rerun) *facts.Against {
	against := &facts.Against{Recorded: len(old.Steps)}
	taken, err := Take(r)
	if err != nil {
		against.Unchecked = err.Error()
		return against
	}
	against.Packages = changedPackages(old.Packages, taken.Packages)
	if old.Epochs != taken.Epochs {
		against.Unchecked = fmt.Sprintf("the record and this run were not made with the same --epochs (%d and %d), which changes the rows", old.Epochs, taken.Epochs)
		return against
	}
	c := &comparison{run: r, old: old, new: renamed(taken, old), rerun: rerun}
	for step := range min(len(old.Steps), len(taken.Steps)) {
		if against.Departure, err = c.judge(step); err != nil {
			against.Unchecked = fmt.Sprintf("at step %d, %v", stepsOf(r)[step].Number, err)
		}
		if err != nil || against.Departure != nil {
			return against
		}
		against.Agreeing++
	}
	if last := stepsOf(r)[len(taken.Steps)-1]; r.HasEnded() && len(taken.Steps) < len(old.Steps) {
		against.Departure = &facts.Departure{Step: last, What: "its length", Origin: record.StepOrigin, Evidence: "The script ends after this step, and the recorded one went on."}
	}
	return against
}

func changedPackages(old, current map[string]string) (changes []string) {
	for _, name := range words.SortedKeys(current) {
		if old[name] != "" && old[name] != current[name] {
			changes = append(changes, fmt.Sprintf("%s %s to %s", name, old[name], current[name]))
		}
	}
	return changes
}

// renamed gives a run the old names of its tensors, if a release has changed only those.
func renamed(r, old *Record) *Record {
	isSameShape := func(a, b string) bool { return shapeOf(a) == shapeOf(b) }
	if slices.EqualFunc(r.Tensors, old.Tensors, isSameShape) && !slices.Equal(words.Sorted(r.Tensors), words.Sorted(old.Tensors)) {
		r.Tensors = old.Tensors
	}
	return r
}

// CheckRepeatable runs the script again, since a record is of no use if the next run departs from it anyway.
func CheckRepeatable(taken *Record, rerun Rerun) error {
	again, err := rerun(0, 0)
	if err != nil {
		return fmt.Errorf("when it was run a second time, %w", err)
	}
	against := Compare(taken, again, rerun)
	if against.Departure == nil && against.Unchecked == "" {
		return nil
	}
	how := strings.Replace(against.Unchecked, errUnsteadyRows.Error(), "they take other rows", 1)
	if d := against.Departure; d != nil {
		how = fmt.Sprintf("at step %d, they differ in %s", d.Step.Number, d.What)
	}
	return fmt.Errorf("two runs of the script do not train alike: %s. trainspec seeds PyTorch, NumPy and random. "+
		"Give a seed to any generator that the script makes itself, such as numpy.random.default_rng(0), and take none from the time", how)
}

func (c *comparison) arithmetic() sketch.Arithmetic {
	arithmetic := sketch.Arithmetic{Precision: noise.Coarsest(c.old.Precision, c.new.Precision)}
	for _, w := range c.run.Lead.Weights {
		if arithmetic.Routes = arithmetic.Routes || slices.Contains(strings.Split(w.Name, "."), "experts"); w.Owner == "Embedding" && len(w.Shape) == 2 {
			arithmetic.Vocabulary = max(arithmetic.Vocabulary, w.Shape[0])
		}
	}
	return arithmetic
}

var errUnsteadyRows = errors.New("rounding alone changes the rows, as it can when a model samples them")

func (c *comparison) twin(seed, step int) (*Record, error) {
	if seed == len(c.twins) {
		run, err := c.rerun(noise.Rounding(c.arithmetic().Precision), seed)
		var twin *Record
		if err == nil {
			twin, err = Take(run)
		}
		if err != nil {
			return nil, fmt.Errorf("the noise of rounding could not be measured: %w", err)
		}
		c.twins = append(c.twins, renamed(twin, c.old))
	}
	if twin := c.twins[seed]; step < len(twin.Steps) && slices.Equal(twin.Steps[step].Rows, c.new.Steps[step].Rows) {
		return twin, nil
	}
	return nil, errUnsteadyRows
}

// judge gives nil and no error for a step that is the same.
func (c *comparison) judge(step int) (*facts.Departure, error) {
	d := difference{comparison: c, index: step, step: stepsOf(c.run)[step], old: c.old.Steps[step], new: c.new.Steps[step]}
	old, current := c.old.effects(step), c.new.effects(step)
	keepShared(old, current)
	if isIdentical(old, current) {
		return cmp.Or(d.tensors(), d.settings()), nil
	}
	if !maps.Equal(c.old.Generators, c.new.Generators) {
		// What differs may then be only other dropout, or another start.
		d.doubt = errors.New("the runs draw other random numbers from the same seed, as a CPU and a GPU do, or two kinds of GPU")
	}
	twins := noise.Twins{Of: current, Arithmetic: c.arithmetic(), Fewest: 1, Draw: func(seed int) (sketch.Step, error) {
		twin, err := c.twin(seed, step)
		if err != nil {
			return nil, err
		}
		effects := twin.effects(step)
		maps.DeleteFunc(effects, func(key sketch.Key, _ []float32) bool { return current[key] == nil })
		return effects, nil
	}}
	effects, _, err := twins.Judge(old, current)
	if err == nil {
		d.effects = effects
		d.causes, err = c.compareCauses(step)
	}
	if err != nil {
		d.doubt = cmp.Or(d.doubt, err)
	}
	return d.first()
}

// isIdentical allows only what another order of summing makes, and needs no twin.
func isIdentical(old, current sketch.Step) bool {
	floors, err := noise.Measure(current, 0, current)
	return err == nil && floors.Reproduces(old, current)
}

func (c *comparison) compareCauses(step int) (*job.TensorComparison, error) {
	all := []sketch.Step{c.old.causes(step), c.new.causes(step)}
	for _, twin := range c.twins {
		if step < len(twin.Steps) {
			all = append(all, twin.causes(step))
		}
	}
	keepShared(all...)
	floors, err := noise.Measure(all[1], c.arithmetic().Vocabulary, all[2:]...)
	if err != nil {
		return nil, err
	}
	return floors.Compare(all[0], all[1], c.arithmetic())
}
