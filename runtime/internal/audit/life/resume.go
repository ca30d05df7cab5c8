// Package life starts a watched script again from a checkpoint that it has written.
package life

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// Placeholder stands for the checkpoint's path, in the arguments that make a script resume.
const Placeholder = "{checkpoint}"

// resumedSteps are enough to show that a schedule goes on.
const resumedSteps = 3

// Outcome is a run of the script, with what it did to files.
type Outcome struct {
	Run   *facts.Run
	Files job.FileChanges
	// Dir is the directory that the script was given as its own.
	Dir string
}

// Launcher starts the script with some more arguments. It finds the files as an earlier run left them, unless that is nil.
type Launcher func(name string, request observer.Request, args []string, earlier *Outcome) (*Outcome, error)

// Resume starts a script again from the last of its checkpoints that has a step after it. request is that of its first run.
func Resume(whole *Outcome, request observer.Request, args []string, launch Launcher) facts.Resume {
	request = observer.Request{CutsEpochs: request.Epochs > 0, Window: request.Window, Fault: request.Fault, Compares: request.Compares, SkipProbes: true}
	saves, next := lastCheckpoint(whole.Run)
	if next == nil {
		return facts.Resume{Unchecked: "the script saved no checkpoint that a watched step follows; raise --epochs or --steps"}
	}
	saver := whole
	// Later saves may have replaced or removed it, and a script that finds its own checkpoint takes the last.
	if !whole.Run.Lead.Stopped || slices.ContainsFunc(whole.Run.Lead.Saves, func(s *record.Save) bool { return s.Order > next.Lead().Order }) {
		request.StopAfter, request.StopsAtOnce = next.Number, true
		var err error
		if saver, err = launch("saving", request, nil, nil); err != nil {
			return facts.Resume{Unchecked: "when it was run again up to its checkpoint, " + err.Error()}
		}
		if saves, next = lastCheckpoint(saver.Run); next == nil {
			return facts.Resume{Unchecked: "when it was run again, the script did not save its checkpoint"}
		}
	}
	path := pathOf(saves, saver.Files)
	if path == "" && slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, Placeholder) }) {
		return facts.Resume{Unchecked: "the checkpoint's file was not found. One in a temporary directory does not outlast its run"}
	}
	request.StopAfter, request.StopsAtOnce = resumedSteps, false
	resumed, err := launch("resumed", request, lists.Map(args, func(arg string) string { return strings.ReplaceAll(arg, Placeholder, path) }), saver)
	if err != nil {
		return facts.Resume{Unchecked: fmt.Sprintf("when it was started again from %s, %v", shown(path, whole.Run), err)}
	}
	return facts.Resume{Saver: saver.Run, Resumed: resumed.Run, Checkpoint: shown(path, whole.Run), Next: next}
}

func shown(path string, r *facts.Run) string {
	if path == "" {
		return "its checkpoint"
	}
	return strings.TrimPrefix(path, job.ResolvePath(r.Job.Trainer.Dir)+"/")
}

// lastCheckpoint gives what is saved between two steps, and the second of them. It prefers one that holds an optimiser's state.
func lastCheckpoint(r *facts.Run) (saves []*record.Save, next *facts.Step) {
	hasOptimizer := func(save *record.Save) bool { return save.HasOptimizer }
	for i, s := range r.Steps[1:] {
		own := facts.Between(r.Lead.Saves, r.Steps[i].Lead().Order, s.Lead().Order)
		if len(own) > 0 && s.Lead().Process == r.Lead && (slices.ContainsFunc(own, hasOptimizer) || !slices.ContainsFunc(saves, hasOptimizer)) {
			saves, next = own, s
		}
	}
	return saves, next
}
