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

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/hosts"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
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
		return fmt.Errorf("the script hangs %s: for %v it has neither computed nor written anything. %s"+
			"If it only waits, raise --hang-timeout, or hang_timeout in a spec", w.place(), limit, whereRanksWait(w.showStacks()))
	case w.updates == 0 && quiet > max(ShortestWaitShown, 2*w.waitShown):
		where := "before its first step" + cmp.Or(append(lists.Map(w.showStacks(), stack.where), w.lastProgram())...)
		w.waitShown = quiet
		w.Progress(job.Event{Phase: job.Waiting, Detail: where})
		w.Notes = append(w.Notes, "it waited quietly "+where)
	}
	return nil
}

// stack is what a process has printed of where it stands.
type stack struct {
	process *record.Process
	text    string
}

// showStacks has the processes that train, or else the newest, print theirs.
func (w *Watch) showStacks() (stacks []stack) {
	const mostStacks = 16
	chosen := slices.DeleteFunc(slices.Clone(w.Processes), func(p *record.Process) bool { return len(p.Passes) == 0 })
	if len(chosen) == 0 {
		chosen = slices.Clone(w.Processes)
		slices.Reverse(chosen)
	}
	log, err := os.Open(w.logPath())
	if err != nil {
		return nil
	}
	defer log.Close()
	_, _ = log.Seek(0, io.SeekEnd) // at worst, older stacks are read too
	for _, p := range chosen {
		if len(stacks) < mostStacks && w.Command.Signal(p.PID, observer.StackSignal) {
			time.Sleep(100 * time.Millisecond)
			text, _ := io.ReadAll(io.LimitReader(log, 1<<20))
			stacks = append(stacks, stack{p, string(text)})
		}
	}
	return stacks
}

// whereRanksWait names together those that wait at one place. It is empty for a single process.
func whereRanksWait(stacks []stack) (sentences string) {
	byPlace := map[string][]int{}
	for _, s := range stacks {
		if s.process.WorldSize > 1 && s.where() != "" {
			byPlace[s.where()] = append(byPlace[s.where()], s.process.Rank)
		}
	}
	for _, place := range words.SortedKeys(byPlace) {
		sentences += fmt.Sprintf("It waits on %s%s.\n", hosts.Ranks(lists.SortedSet(byPlace[place])), place)
	}
	return sentences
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

// where names the first line of the user's own, and the library's function in which that waits.
func (s stack) where() string {
	frames := stackFrame.FindAllStringSubmatch(s.text, -1)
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
