// Package watch follows a running script by its recording, until it has been seen enough, fails or hangs.
package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/hosts"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/host/process"
	"github.com/trainspec/trainspec/runtime/internal/host/sandbox"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	shortestPause = 50 * time.Millisecond
	// pauseFactor keeps the looks at a machine's many processes to a small share of one core.
	pauseFactor = 20
	// A launcher may ask an isolated Python about PyTorch, as for the number of GPUs. One that goes on for this long trains.
	longestUnwatched = 6 * time.Second
	// What a launcher has left behind, and is quiet for this long before any step, is taken for a server.
	longestQuietAlone = 10 * time.Second
	// Ranks that are quiet for this long, once another has stopped, wait for that one, as a pipeline's later stages do.
	longestQuietBesideStopped = 3 * time.Second
)

// Watch follows one command.
type Watch struct {
	Job      *job.Job
	Command  *sandbox.Process
	Progress func(job.Event)
	Meeting  *hosts.Meeting
	Replays  *Replays // it may be nil
	// Stepped is given the losses so far, after each step. It reports whether to stop the script.
	Stepped func(losses []float64) bool

	// Processes holds what has been recorded, and Notes what the report should say of the wait.
	Processes []*record.Process
	Notes     []string
	updates   int

	// unwatched explains the last process that was seen to use PyTorch out of our sight, and strays has when each was first seen.
	unwatched string
	strays    map[int]time.Time
	lookedAt  time.Time
	// waitShown is the length of the quiet wait that was last shown.
	waitShown time.Duration
}

// Follow returns when the script ends, waits to be killed, trips the watchdog, hangs or cannot be watched, or when ctx ends.
func (w *Watch) Follow(ctx context.Context) (err error) {
	reader := record.NewReader(os.DirFS(observer.RecordingDir(w.Job.OutputDir)))
	idle := process.NewIdleTimer(w.Command.Family)
	for pause := shortestPause; ; {
		select {
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				w.showStacks()
			}
			return fmt.Errorf("the script was stopped %s: %w", w.place(), context.Cause(ctx))
		case <-w.Command.Exited():
			// A launcher may fail once another host's audit has ended its ranks.
			w.Processes, err = reader.Read()
			if w.Meeting.Notice(w.Processes); w.stopped() > 0 && w.stopped() == len(w.trainers()) {
				return err
			}
			return cmp.Or(w.whyItFailed(), err)
		case <-time.After(pause):
		}
		if w.Processes, err = reader.Read(); err != nil {
			return err
		}
		w.Meeting.Notice(w.Processes)
		w.Replays.beginIfThereIsRoom(w.Processes)
		started := time.Now()
		quiet := idle.Idle(w.workers)
		pause = max(shortestPause, min(time.Second, pauseFactor*time.Since(started)))
		if w.waitsForProbes() {
			quiet = 0
		}
		if failure := w.OurFailure(); failure != nil || w.allStopped() || w.stopped() > 0 && quiet >= longestQuietBesideStopped {
			w.countAllAsStopped()
			w.Command.Finish(ctx)
			return failure
		}
		if w.stopsAtStep() {
			return nil
		}
		if w.Command.Lingers() && !w.mayTrainOn(quiet) {
			w.Command.Finish(ctx)
		} else if err := cmp.Or(w.findStrays(), w.judgeQuiet(quiet)); err != nil {
			return err
		}
	}
}

// mayTrainOn is asked once the command has returned, as a launcher does that starts its script with nohup.
func (w *Watch) mayTrainOn(quiet time.Duration) bool {
	if w.updates == 0 {
		return quiet < longestQuietAlone
	}
	alive := w.Command.PIDs()
	return slices.ContainsFunc(w.Processes, func(p *record.Process) bool { return len(p.Updates) > 0 && slices.Contains(alive, p.PID) })
}

func (w *Watch) whyItFailed() error {
	switch err := w.Command.Err(); {
	case err == nil:
		return nil
	case w.Command.Outcome.Refusal != "":
		return fmt.Errorf("the script was refused: %w", err)
	case slices.ContainsFunc(w.Processes, func(p *record.Process) bool { return p.LeftEpochs }):
		w.Notes = append(w.Notes, "the script's end was not audited: it failed there, which may be because trainspec had left out its later epochs"+w.firstCrash())
		return nil
	case w.Job.Trainer.Epochs > 0 && slices.ContainsFunc(w.Processes, func(p *record.Process) bool { return len(p.Updates) > 0 }):
		return fmt.Errorf("the script failed %s (%w)%s\nIts epochs were cut short. If it needs every row, audit it with --steps in the place of --epochs", w.place(), err, w.firstCrash())
	default:
		return fmt.Errorf("the script failed %s (%w)%s", w.place(), err, w.firstCrash())
	}
}

// findStrays refuses a script that trains out of our sight, while none of its processes is seen to train.
func (w *Watch) findStrays() error {
	if time.Since(w.lookedAt) < time.Second/2 || slices.ContainsFunc(w.Processes, func(p *record.Process) bool { return len(p.Passes) > 0 }) {
		return nil
	}
	strays := map[int]time.Time{}
	for _, pid := range w.Command.PIDs() {
		if why := observer.WhyUnwatched(pid); why != "" {
			w.unwatched, strays[pid] = why, cmp.Or(w.strays[pid], time.Now())
			if time.Since(strays[pid]) > longestUnwatched {
				return w.cannotBeWatched()
			}
		}
	}
	w.strays, w.lookedAt = strays, time.Now()
	return nil
}

func (w *Watch) cannotBeWatched() error {
	return errors.New("the script cannot be watched: " + w.unwatched)
}

// trainers lists the processes that have been seen to train.
func (w *Watch) trainers() []*record.Process {
	return lists.Filter(w.Processes, func(p *record.Process) bool { return p.Stopped || len(p.Passes)+len(p.Updates) > 0 })
}

// workers are those that train. Before any does, it is the newest, so that its launcher's heartbeats are not taken for work.
func (w *Watch) workers() []int {
	working := w.trainers()
	if working == nil && !w.Command.Lingers() {
		alive := w.Command.PIDs()
		working = lists.Filter(w.Processes, func(p *record.Process) bool { return slices.Contains(alive, p.PID) })
		working = working[max(0, len(working)-1):]
	}
	return lists.Map(working, func(p *record.Process) int { return p.PID })
}

// stopped counts the processes that wait to be killed.
func (w *Watch) stopped() int {
	return lists.Count(w.Processes, func(p *record.Process) bool { return p.Stopped })
}

// allStopped holds once every rank of a training waits to be killed, or has ended if it runs on another host.
func (w *Watch) allStopped() bool {
	return slices.ContainsFunc(w.Processes, func(p *record.Process) bool {
		return p.Stopped && p.WorldSize <= w.stopped() || p.Released && !slices.ContainsFunc(w.trainers(), func(p *record.Process) bool { return !p.Released })
	})
}

// waitsForProbes is true while some rank is idle only because another is probed, perhaps on another host.
func (w *Watch) waitsForProbes() bool {
	waiting := lists.Filter(w.Processes, func(p *record.Process) bool {
		return p.Lending && !p.Finished || p.AwaitsHosts && p.Stopped && !p.Released
	})
	return waiting != nil && slices.ContainsFunc(w.Command.PIDs(), func(pid int) bool {
		return slices.ContainsFunc(waiting, func(p *record.Process) bool { return p.PID == pid })
	})
}

// countAllAsStopped keeps a rank that waits for the others from seeming to have reached its end.
func (w *Watch) countAllAsStopped() {
	for _, p := range w.trainers() {
		p.Stopped = p.Stopped || p.WorldSize > 1 && !p.Finished
	}
}

func (w *Watch) stopsAtStep() bool {
	updates := 0
	for _, p := range w.Processes {
		updates += len(p.Updates)
	}
	if updates == w.updates {
		return false
	}
	w.updates = updates
	// A loss is the mean of all ranks', of which some may have yet to step.
	if stepped := lists.Filter(w.Processes, func(p *record.Process) bool { return len(p.Updates) > 0 }); len(stepped) < stepped[0].WorldSize {
		return false
	}
	sofar, err := facts.New(w.Processes, w.Job)
	return err == nil && facts.AllRanks(sofar) == "" && w.Stepped(audit.Losses(sofar))
}

// place says how far the script had come.
func (w *Watch) place() string {
	steps := 0
	for _, p := range w.Processes {
		if len(p.Updates) > 0 {
			steps = max(steps, p.Updates[len(p.Updates)-1].Step)
		}
	}
	if steps == 0 {
		return "before its first optimiser step"
	}
	return fmt.Sprintf("after step %d", steps)
}

// firstCrash is the likely cause, where one process's end brings down the others, or its output goes elsewhere.
func (w *Watch) firstCrash() string {
	crashed := slices.DeleteFunc(slices.Clone(w.Processes), func(p *record.Process) bool { return p.Crash == nil })
	if len(crashed) == 0 {
		return ""
	}
	crash := slices.MinFunc(crashed, func(a, b *record.Process) int { return cmp.Compare(a.Crash.Time, b.Crash.Time) }).Crash
	if shown, _ := process.Tail(w.logPath()); len(crashed) == 1 && strings.Contains(shown, crash.Message) {
		return ""
	} else if crash.At == nil {
		return fmt.Sprintf(", first with %q", crash.Message)
	}
	return fmt.Sprintf(", first at %s:%d with %q", crash.At.File, crash.At.Line, crash.Message)
}

func (w *Watch) logPath() string { return filepath.Join(w.Job.OutputDir, job.LogName) }

// OurFailure is an error in a part of the observer that an audit cannot do without, or its refusal of the script.
func (w *Watch) OurFailure() error {
	for _, p := range w.Processes {
		if p.Refusal != "" {
			return errors.New("the script cannot be watched: " + p.Refusal)
		} else if p.Failure != "" {
			return fmt.Errorf("trainspec's own hooks failed, under PyTorch %s. That is a bug in trainspec, and says nothing of the script; please report it.\n%s", cmp.Or(p.Torch, "of an unknown version"), p.Failure)
		}
	}
	return nil
}

// Recut is the error of a script whose epochs must be cut for this many batches in a step.
type Recut struct{ Window int }

func (Recut) Error() string {
	return "the script's epochs cannot be cut, since it was not seen to step after a fixed number of batches; use --steps in the place of --epochs"
}

// Facts joins the other hosts' ranks to ours, or says why there is nothing to judge. It is given what Follow returned.
func (w *Watch) Facts(ctx context.Context, failure error) (*facts.Run, error) {
	if p := lists.Find(w.Processes, func(p *record.Process) bool { return p.Recut > 0 }); p != nil && failure == nil {
		return nil, Recut{p.Recut}
	}
	elsewhere, err := w.Meeting.Gather(ctx, failure)
	if err != nil {
		return nil, err
	}
	w.Processes = append(w.Processes, elsewhere...)
	if w.stopped() > 0 {
		w.countAllAsStopped()
	}
	watched, err := facts.New(w.Processes, w.Job)
	has := func(test func(*record.Process) bool) bool { return slices.ContainsFunc(w.Processes, test) }
	switch {
	case !errors.Is(err, facts.ErrNoStep):
		return watched, err
	case w.unwatched != "":
		return nil, w.cannotBeWatched()
	case has(func(p *record.Process) bool { return p.Crash != nil }):
		return nil, fmt.Errorf("the script failed %s%s", w.place(), w.firstCrash())
	case len(w.Processes) == 0:
		return nil, errors.New("no Python process was seen. The command must run Python 3.9 or later on this machine, without -I, -E or -S")
	case !has(func(p *record.Process) bool { return p.ImportedTorch }):
		return nil, errors.New("the script never imported torch")
	case has(func(p *record.Process) bool { return len(p.Passes) > 0 }):
		return nil, errors.New("the script made backward passes that reach no weight, and never stepped an optimiser")
	}
	return nil, errors.New("the script never stepped an optimiser")
}
