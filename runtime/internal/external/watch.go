package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/host/process"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	shortestObservedPause = 50 * time.Millisecond
	// A launcher may ask an isolated Python about PyTorch, as for the number of GPUs. One that goes on for this long trains.
	longestUnwatched = 6 * time.Second
	// What a launcher has left behind, and is quiet for this long before any step, is taken for a server.
	longestQuietAlone = 10 * time.Second
)

// watch follows a script by its recording.
type watch struct {
	*run
	reader    *record.Reader
	processes []*record.Process
	updates   int

	// unwatched explains the last process that was seen to use PyTorch out of our sight, and strays has when each was first seen.
	unwatched string
	strays    map[int]time.Time
	lookedAt  time.Time
	// waitShown is the length of the quiet wait that was last shown.
	waitShown time.Duration
}

// follow returns when the script ends, waits to be killed, trips the watchdog, hangs or cannot be watched, or when ctx ends.
func (w *watch) follow(ctx context.Context) (err error) {
	idle := process.NewIdleTimer(w.sandboxed.Family)
	for pause := shortestObservedPause; ; {
		select {
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				w.showStacks()
			}
			return fmt.Errorf("the script was stopped %s: %w", w.place(), context.Cause(ctx))
		case <-w.sandboxed.Exited():
			w.processes, err = w.reader.Read()
			return cmp.Or(w.whyItFailed(), err)
		case <-time.After(pause):
		}
		started := time.Now()
		if w.processes, err = w.reader.Read(); err != nil {
			return err
		}
		if failure := w.ourFailure(); failure != nil || w.allStopped() {
			w.sandboxed.Finish(ctx)
			return failure
		}
		if w.tripsWatchdog() {
			return nil
		}
		if w.sandboxed.Lingers() && !w.mayTrainOn(idle.Idle()) {
			w.sandboxed.Finish(ctx)
		} else if err := cmp.Or(w.findStrays(), w.judgeQuiet(idle.Idle())); err != nil {
			return err
		}
		pause = max(shortestObservedPause, min(time.Second, pauseFactor*time.Since(started)))
	}
}

// mayTrainOn is asked once the command has returned, as a launcher does that starts its script with nohup.
func (w *watch) mayTrainOn(quiet time.Duration) bool {
	if w.updates == 0 {
		return quiet < longestQuietAlone
	}
	alive := w.sandboxed.PIDs()
	return slices.ContainsFunc(w.processes, func(p *record.Process) bool { return len(p.Updates) > 0 && slices.Contains(alive, p.PID) })
}

func (w *watch) whyItFailed() error {
	switch err := w.sandboxed.Err(); {
	case err == nil:
		return nil
	case w.sandboxed.Outcome.Refusal != "":
		return fmt.Errorf("the script was refused: %w", err)
	default:
		return fmt.Errorf("the script failed %s (%w)%s", w.place(), err, w.firstCrash())
	}
}

// findStrays refuses a script that trains out of our sight, while none of its processes is seen to train.
func (w *watch) findStrays() error {
	if time.Since(w.lookedAt) < time.Second/2 || slices.ContainsFunc(w.processes, func(p *record.Process) bool { return len(p.Passes) > 0 }) {
		return nil
	}
	strays := map[int]time.Time{}
	for _, pid := range w.sandboxed.PIDs() {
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

func (w *watch) cannotBeWatched() error {
	return errors.New("the script cannot be watched: " + w.unwatched)
}

// allStopped holds once every rank of a training waits to be killed.
func (w *watch) allStopped() bool {
	stopped := 0
	for _, p := range w.processes {
		if p.Stopped {
			if stopped++; stopped >= p.WorldSize {
				return true
			}
		}
	}
	return false
}

// tripsWatchdog also reports progress.
func (w *watch) tripsWatchdog() bool {
	updates := 0
	for _, p := range w.processes {
		updates += len(p.Updates)
	}
	if updates == w.updates {
		return false
	}
	w.updates = updates
	sofar, err := audit.New(w.processes, w.job)
	if err != nil {
		return false // some rank has yet to step
	}
	losses := sofar.Losses()
	if len(losses) > 0 {
		w.progress(job.Event{Phase: job.Training, Done: int64(len(losses)), Total: int64(w.totalSteps()), Loss: losses[len(losses)-1]})
	}
	return tripsAt(w.job.Watchdog, losses) > 0
}

// place says how far the script had come.
func (w *watch) place() string {
	steps := 0
	for _, p := range w.processes {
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
func (w *watch) firstCrash() string {
	crashed := slices.DeleteFunc(slices.Clone(w.processes), func(p *record.Process) bool { return p.Crash == nil })
	if len(crashed) == 0 {
		return ""
	}
	crash := slices.MinFunc(crashed, func(a, b *record.Process) int { return cmp.Compare(a.Crash.Time, b.Crash.Time) }).Crash
	if len(crashed) == 1 && strings.Contains(w.describeLaunch().Output, crash.Message) {
		return ""
	} else if crash.At == nil {
		return fmt.Sprintf(", first with %q", crash.Message)
	}
	return fmt.Sprintf(", first at %s:%d with %q", crash.At.File, crash.At.Line, crash.Message)
}

func (w *watch) ourFailure() error {
	for _, p := range w.processes {
		if p.Failure != "" {
			return fmt.Errorf("trainspec's own hooks failed, under PyTorch %s. That is a bug in trainspec, and says nothing of the script; please report it.\n%s", p.Torch, p.Failure)
		}
	}
	return nil
}

func (w *watch) facts() (*audit.Run, error) {
	watched, err := audit.New(w.processes, w.job)
	has := func(test func(*record.Process) bool) bool { return slices.ContainsFunc(w.processes, test) }
	switch {
	case !errors.Is(err, audit.ErrNoStep):
		return watched, err
	case w.unwatched != "":
		return nil, w.cannotBeWatched()
	case has(func(p *record.Process) bool { return p.Crash != nil }):
		return nil, fmt.Errorf("the script failed %s%s", w.place(), w.firstCrash())
	case len(w.processes) == 0:
		return nil, errors.New("no Python process was seen. The command must run Python 3.9 or later on this machine, without -I, -E or -S")
	case !has(func(p *record.Process) bool { return p.Torch != "" }):
		return nil, errors.New("the script never imported torch")
	case has(func(p *record.Process) bool { return len(p.Passes) > 0 }):
		return nil, errors.New("the script made backward passes, but never stepped an optimiser of torch.optim")
	}
	return nil, errors.New("the script never stepped an optimiser")
}
