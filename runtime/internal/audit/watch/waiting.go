package watch

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// ShortestWaitShown is how long a script may be quiet before its first step without a word from us. Tests shorten it.
var ShortestWaitShown = 10 * time.Second

// judgeQuiet is told how long the script has neither computed nor written. Before its first step that is no hang,
// since it may be waiting for a lock, a download or another job.
func (w *Watch) judgeQuiet(quiet time.Duration) error {
	limit := cmp.Or(w.Job.Trainer.HangTimeout, job.DefaultHangTimeout)
	switch {
	case w.updates > 0 && quiet > limit:
		w.showStacks()
		return fmt.Errorf("the script hangs %s: for %v it has neither computed nor written anything. "+
			"If it only waits, raise --hang-timeout, or hang_timeout in a spec", w.place(), limit)
	case w.updates == 0 && quiet > max(ShortestWaitShown, 2*w.waitShown):
		where := "before its first step" + cmp.Or(whereItWaits(w.showStacks()), w.lastProgram())
		w.waitShown = quiet
		w.Progress(job.Event{Phase: job.Waiting, Detail: where})
		w.Notes = append(w.Notes, "it waited quietly "+where)
	}
	return nil
}

// showStacks has the processes that train, or else the newest, print where they stand. It returns what they printed.
func (w *Watch) showStacks() string {
	const mostStacks = 16
	chosen := slices.DeleteFunc(slices.Clone(w.Processes), func(p *record.Process) bool { return len(p.Passes) == 0 })
	if len(chosen) == 0 {
		chosen = slices.Clone(w.Processes)
		slices.Reverse(chosen)
	}
	log, err := os.Open(w.logPath())
	if err != nil {
		return ""
	}
	defer log.Close()
	_, _ = log.Seek(0, io.SeekEnd) // at worst, older stacks are read too
	shown := 0
	for _, p := range chosen {
		if shown < mostStacks && w.Command.Signal(p.PID, observer.StackSignal) {
			time.Sleep(100 * time.Millisecond)
			shown++
		}
	}
	stacks, _ := io.ReadAll(io.LimitReader(log, 1<<20))
	return string(stacks)
}

// lastProgram stands in for a stack, where a launcher waits before any Python has started.
func (w *Watch) lastProgram() string {
	name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", slices.Max(append(w.Command.PIDs(), 0))))
	if err != nil {
		return ""
	}
	return ", in the program " + strings.TrimSpace(string(name))
}

var (
	stackFrame  = regexp.MustCompile(`File "([^"<]+)", line (\d+) in (\S+)`)
	libraryFile = regexp.MustCompile(`-packages/|/lib/python3|/trainspec_observer/`)
	libraryRoot = regexp.MustCompile(`^.*(-packages|/lib/python3[^/]*)/`)
)

// whereItWaits names the first line of the user's own, and the library's function in which that waits.
func whereItWaits(stacks string) string {
	frames := stackFrame.FindAllStringSubmatch(stacks, -1)
	own := slices.IndexFunc(frames, func(frame []string) bool { return !libraryFile.MatchString(frame[1]) })
	if len(frames) == 0 {
		return ""
	}
	where := fmt.Sprintf(", at %s:%s", frames[max(0, own)][1], frames[max(0, own)][2])
	if own > 0 {
		where += fmt.Sprintf(", in %s of %s", frames[0][3], libraryRoot.ReplaceAllString(frames[0][1], ""))
	}
	return where
}
