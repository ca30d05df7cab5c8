package follow

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// Judge follows one command. What it keeps does not grow with the run's length.
type Judge struct {
	collector
	summary
	job *job.Job
	// ranks is how many the training has, and heard holds those that some window had.
	ranks            int
	heard            map[int]bool
	notes            []string
	trainsNextTokens bool
	// stopsAt is 0 until the run has been asked to stop.
	stopsAt int
}

// NewJudge takes a directory that Prepare has made.
func NewJudge(dir string) *Judge {
	j := &Judge{
		collector: collector{dir: dir, spread: map[string]bool{}, own: map[int]bool{}, numbers: map[int]int{}},
		summary:   summary{outcomes: map[string]outcome{}, phases: map[string]int{}},
		job:       &job.Job{Trainer: job.Trainer{Name: job.Command, Observe: true}}, heard: map[int]bool{},
	}
	if info, err := os.Stat(filepath.Join(dir, "observer")); err == nil {
		j.started = info.ModTime()
	}
	return j
}

// Poll judges the windows that have come, and reports whether the result has changed.
func (j *Judge) Poll() bool { return j.poll(false) }

// Finish is called once the command has ended.
func (j *Judge) Finish() {
	for j.Poll(); j.awaitsOthers(j.heard); j.Poll() {
		time.Sleep(100 * time.Millisecond)
	}
	j.poll(true)
}

func (j *Judge) poll(isLast bool) bool {
	notes, ready := len(j.notes), j.ready(isLast)
	for _, g := range ready {
		if err := j.judge(g); err != nil {
			j.note("some steps could not be judged: " + err.Error())
		}
	}
	for _, failure := range j.read(".failure") {
		if strings.HasPrefix(failure, "Traceback") {
			failure = "trainspec's own hooks failed. That is a bug in trainspec; please report it. " + lastLines(failure)
		}
		j.note("the run goes on unwatched, because " + failure)
	}
	return len(ready) > 0 || len(j.notes) > notes
}

func lastLines(traceback string) string {
	const lines = 4
	all := strings.Split(strings.TrimSpace(traceback), "\n")
	return strings.Join(strings.Fields(strings.Join(all[max(0, len(all)-lines):], " ")), " ")
}

const mostNotes = 8

func (j *Judge) note(text string) {
	if !slices.Contains(j.notes, text) && len(j.notes) < mostNotes {
		j.notes = append(j.notes, text)
	}
}

func (j *Judge) judge(g *group) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("trainspec failed, which is its own bug: %v", cause)
		}
	}()
	var ranks []*record.Process
	for _, f := range g.inOrder() {
		p, err := record.OpenFile(f.path)
		if os.IsNotExist(err) {
			j.found--
			continue
		} else if err != nil {
			return err
		}
		// A script may save once its ranks have parted.
		p.Rank, p.WorldSize = f.rank, f.ranks
		ranks, j.ranks, j.heard[f.rank] = append(ranks, p), f.ranks, true
	}
	if ranks == nil {
		return nil
	} else if g.kind == "saves" {
		j.add(audit.OfSaves(facts.OfSaves(ranks, j.job)))
		return nil
	}
	r, err := facts.New(ranks, j.job)
	if err != nil {
		return err
	}
	r.TrainedNextTokens, j.trainsNextTokens = j.trainsNextTokens, j.trainsNextTokens || r.Text().Ahead == 1
	if r.Steps[0].Lead().ByHand && !r.UpdatesNothing {
		j.note("the script has no optimiser, so its later steps cannot be told apart, and only the first were checked")
	}
	j.add(audit.OfWindow(r, lists.Filter(rule.All(), func(each rule.Rule) bool {
		return !r.IsLater() || each.Watched == rule.Throughout || each.Watched == rule.UntilJudged && !j.outcomes[each.Name].isJudged
	})))
	j.addSteps(r)
	return nil
}

// Result is nil until a window of steps has been judged.
func (j *Judge) Result() (_ *job.Result, notes []string) {
	if notes = slices.Clone(j.notes); j.missed() > 0 {
		notes = append(notes, "some recorded steps or saves went unchecked: the disk was full, or they came faster than they could be judged")
	}
	if j.first == nil {
		return nil, notes
	}
	steps, _ := j.progress()
	result := j.result()
	result.LastStep = max(steps, j.latestStep)
	seen := []string{fmt.Sprintf("watched: %s of %s steps, %s and %s",
		humanize.Comma(int64(j.steps)), humanize.Comma(int64(result.LastStep)), words.Count(j.phases["evaluate"], "evaluation"), words.Count(j.phases["save"], "save"))}
	if len(j.heard) < j.ranks {
		missing := lists.Filter(lists.Range(0, j.ranks), func(rank int) bool { return !j.heard[rank] })
		seen = append(seen, fmt.Sprintf("not seen: the %s %s, of %d. To judge all together, run each host under trainspec watch, with one shared --out",
			english.PluralWord(len(missing), "rank", ""), words.Listed(lists.Map(missing, func(rank int) string { return fmt.Sprint(rank) })), j.ranks))
	}
	result.Audit.Seen = slices.Concat(j.first.Seen, seen)
	return result, notes
}
