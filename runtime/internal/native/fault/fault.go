package fault

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

// fault is a bug, and how to bring it about.
type fault struct {
	name, description, snippet string
	// needs completes "a run with".
	needs string
	// applies says from the settings alone whether it could touch a job.
	applies func(j *job.Job) bool
	inject  func(s *Hooks, r run)
}

// run is what a fault is injected into.
type run struct {
	*job.Job
	tokenizer *tokenizer.Tokenizer // nil if the model has none
}

// faults is in the order of their numbers.
var faults = []fault{
	meanOfMeans, lossTimesAccumulation, countBeforeShift, wrongHeadGradient, packsAttend, positionsRunOn,
	seesFuture, padMasksEOS, truncationMasksAll, maskSpills, resumeReplaysOrder, resumeFreezesRate,
	splitTwice, evalLossDivided, normPerRank, mergeReties, adapterSavedAsZero,
	promptSupervised, referenceMoves, referenceWithoutAdapter, balancingWithoutGradient,
}

// List describes every fault.
func List() []job.Fault {
	list := make([]job.Fault, len(faults))
	for i, f := range faults {
		list[i] = job.Fault{Number: i + 1, Name: f.name, Description: f.description, Needs: f.needs, InScripts: inScripts[f.name], Snippet: f.snippet}
	}
	return list
}

func find(name string) (fault, error) {
	if i := slices.IndexFunc(faults, func(f fault) bool { return f.name == name }); i >= 0 {
		return faults[i], nil
	}
	return fault{}, fmt.Errorf("unknown fault %q", name)
}

// Applies reports whether the named fault could touch a job.
func Applies(name string, j *job.Job) bool {
	f, err := find(name)
	return err == nil && j.Trainer.Name == job.Native && f.applies(j) || appliesToScript(name, j)
}

// Inject returns the hooks for a job, with the named fault in them, or none for an empty name. It may change the job.
func Inject(name string, j *job.Job, tok *tokenizer.Tokenizer) (*Hooks, error) {
	s := unchangedHooks()
	if name == "" {
		return s, nil
	}
	f, err := find(name)
	if err == nil && f.applies(j) {
		f.inject(s, run{j, tok})
	}
	return s, err
}

func trains(j *job.Job) bool { return j.MaxSteps == nil || *j.MaxSteps > 0 }

func accumulates(j *job.Job) bool { return trains(j) && j.GradientAccumulationSteps > 1 }

func prefers(j *job.Job) bool { return j.DPO != nil }

func packs(j *job.Job) bool { return j.SamplePacking }

func cutsRows(j *job.Job) bool { return j.Layout().Sequence > 1 }

// anyDataset reports whether the training or the evaluation data passes a test.
func anyDataset(test func(*job.Dataset) bool) func(*job.Job) bool {
	return func(j *job.Job) bool {
		return slices.ContainsFunc(j.Dataset.Parts(), test) || slices.ContainsFunc(j.EvalDataset.Parts(), test)
	}
}

// useOwnMasks keeps a run off the fused kernel, which makes its own masks and would not see a fault in ours.
func (r run) useOwnMasks() { r.Attention = "eager" }
