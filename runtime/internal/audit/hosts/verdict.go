package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

const verdictName = "verdict"

// verdict is what the judge has made of all the ranks.
type verdict struct {
	Result  *job.Result
	Failure string
}

// Judged is the error of an audit that another host has judged for.
type Judged struct{ Result *job.Result }

func (Judged) Error() string { return "another host has judged the script" }

// Gather is called once this host's ranks have ended, with the error that ended them, if any.
// The judge gets the other hosts' processes, and must then Announce. The others get its verdict, as an error.
func (m *Meeting) Gather(ctx context.Context, failure error) ([]*record.Process, error) {
	if m.dir == "" || !m.IsSpread() {
		return nil, failure
	}
	m.mu.Lock()
	if m.own.HasEnded = true; failure != nil {
		m.own.Failure = cmp.Or(m.crash, failure.Error())
	}
	m.mu.Unlock()
	var failures []error
	for started := time.Now(); ctx.Err() == nil; time.Sleep(pause) {
		// The verdict is written before the judge's report goes, so it is looked for second.
		others := lists.Filter(m.reports(), func(r report) bool { return r.Recording != m.own.Recording && !m.isLost(r) })
		if v := (verdict{}); read(filepath.Join(m.dir, verdictName), &v) == nil && failure == nil {
			return nil, v.asError()
		}
		if now := failuresOf(others); len(now) > len(failures) { // a host that has failed too may leave first
			failures = now
		}
		listed := len(m.own.Ranks) + len(lists.FlatMap(others, func(r report) []int { return r.Ranks }))
		isJudge := others == nil || others[0].Ranks[0] > m.own.Ranks[0]
		switch isLate := time.Since(started) > longestUnlisted; {
		case failure != nil && isLate:
			return nil, errors.Join(append([]error{failure}, failures...)...)
		case failure == nil && isJudge && (listed >= m.worldSize || isLate) && !slices.ContainsFunc(others, func(r report) bool { return !r.HasEnded }):
			return m.readOthers(others)
		case failure == nil && !isJudge && failuresOf(others[:1]) != nil:
			return nil, errors.Join(failures...)
		}
	}
	return nil, fmt.Errorf("it was stopped while it waited for the other hosts: %w", errors.Join(failure, context.Cause(ctx)))
}

func (m *Meeting) readOthers(others []report) (processes []*record.Process, err error) {
	if failures := failuresOf(others); failures != nil {
		return nil, errors.Join(failures...)
	}
	for _, r := range others {
		theirs, err := record.Open(filepath.Join(m.shared, r.Recording))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.name(), err)
		}
		processes = append(processes, theirs...)
	}
	return processes, nil
}

// Announce gives the other hosts the judge's result, or its error. It does nothing on those hosts.
func (m *Meeting) Announce(result *job.Result, failure error) {
	if m.dir == "" || slices.ContainsFunc(m.reports(), func(r report) bool { return r.Ranks[0] < m.own.Ranks[0] && !m.isLost(r) }) {
		return
	}
	v := verdict{Result: result}
	if failure != nil {
		v = verdict{Failure: fmt.Sprintf("on %s: %v", m.own.name(), failure)}
	}
	_ = write(filepath.Join(m.dir, verdictName), v) // without one, the next host judges what it can
}

func (v verdict) asError() error {
	if v.Result == nil {
		return errors.New(v.Failure)
	}
	return Judged{v.Result}
}

func failuresOf(reports []report) (all []error) {
	for _, r := range reports {
		if r.Failure != "" {
			all = append(all, fmt.Errorf("on %s: %s", r.name(), r.Failure))
		}
	}
	return all
}

func (r report) name() string { return fmt.Sprintf("%s (%s)", r.Host, Ranks(r.Ranks)) }

// Ranks names some ranks, as in "ranks 2 and 3".
func Ranks(ranks []int) string {
	return english.PluralWord(len(ranks), "rank", "") + " " + words.Listed(lists.Map(ranks, strconv.Itoa))
}
