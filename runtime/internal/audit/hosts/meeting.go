// Package hosts lets the audits of several hosts meet in a folder that they share. The one with the lowest rank judges for all.
package hosts

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

const (
	pause     = 100 * time.Millisecond
	heartbeat = time.Second
	// A network file system may take a moment to show a file that another host has made.
	longestUnlisted = 3 * time.Second
	// A host whose report stands still for this long is taken for lost.
	longestSilence = 30 * time.Second
	reportSuffix   = ".report"
)

// report is what one audit tells the others.
type report struct {
	Host  string
	Ranks []int
	// Recording is relative to the shared folder, which hosts may mount in different places.
	Recording string
	// HasEnded is set once the recording is whole, and Failure if the script could not be watched there.
	HasEnded bool
	Failure  string
	// Beat changes while the audit lives. The hosts' clocks need not agree.
	Beat int
}

// Meeting is one audit's part. It does nothing unless some of the script's ranks run under another audit.
type Meeting struct {
	shared, recording string
	// dir is that of the launch, once ranks elsewhere are known of.
	dir       string
	worldSize int
	leave     func()
	// crash is what the first rank here that raised has said.
	crash string

	mu  sync.Mutex
	own report
	// heard has when each report last changed.
	heard map[string]heard
}

type heard struct {
	beat int
	at   time.Time
}

// New makes the meeting of an audit whose recording lies within the shared folder. It must be closed.
func New(shared, recording string) *Meeting {
	return &Meeting{shared: shared, recording: recording, heard: map[string]heard{}}
}

// Notice is given this host's processes as they are recorded. It joins the meeting once they tell of other ranks.
func (m *Meeting) Notice(processes []*record.Process) {
	ranks := lists.Filter(processes, func(p *record.Process) bool { return p.Launch != nil && len(p.Passes)+len(p.Updates) > 0 })
	if ranks == nil {
		return
	}
	ranks = lists.Filter(ranks, func(p *record.Process) bool { return p.Launch.ID == ranks[0].Launch.ID })
	if p := lists.Find(ranks, func(p *record.Process) bool { return p.Crash != nil }); p != nil {
		m.crash = p.Crash.Message
	}
	m.mu.Lock()
	m.worldSize, m.own.Ranks = ranks[0].WorldSize, slices.Sorted(slices.Values(lists.Map(ranks, func(p *record.Process) int { return p.Rank })))
	m.mu.Unlock()
	if m.shared != "" && m.dir == "" && len(ranks) < m.worldSize {
		m.join(ranks[0].Launch.ID)
	}
}

func (m *Meeting) join(launch string) {
	m.dir = filepath.Join(m.shared, "hosts-"+launch)
	m.own.Host, _ = os.Hostname() // the ranks name it well enough
	m.own.Recording, _ = filepath.Rel(m.shared, m.recording)
	name := filepath.Join(m.dir, fmt.Sprint(m.own.Ranks[0], reportSuffix))
	_ = os.MkdirAll(m.dir, 0o777) // the others then say that nothing came from here
	ctx, stop := context.WithCancel(context.Background())
	var beating sync.WaitGroup
	beating.Go(func() {
		for last, lastAt := (report{}), (time.Time{}); ctx.Err() == nil; time.Sleep(pause / 4) {
			m.mu.Lock()
			now := m.own
			m.mu.Unlock()
			if now.HasEnded != last.HasEnded || time.Since(lastAt) > heartbeat {
				now.Beat, lastAt = last.Beat+1, time.Now()
				last = now
				_ = write(name, now) // likewise
			}
		}
	})
	m.leave = func() {
		stop()
		beating.Wait()
		if m.own.Failure == "" { // the others may have yet to read of a failure
			_ = os.Remove(name)
		}
		if !slices.ContainsFunc(m.reports(), func(r report) bool { return r.Failure == "" }) {
			_ = os.RemoveAll(m.dir) // another host may be doing so too
		}
	}
}

// Close leaves the meeting. The last to leave deletes its folder.
func (m *Meeting) Close() {
	if m.leave != nil {
		m.leave()
		m.leave = nil
	}
}

// IsSpread is true if some of the script's ranks run elsewhere.
func (m *Meeting) IsSpread() bool { return len(m.own.Ranks) < m.worldSize }

// reports lists those of all hosts, lowest rank first.
func (m *Meeting) reports() (all []report) {
	entries, _ := os.ReadDir(m.dir) // a folder that cannot be listed shows no other host
	for _, entry := range entries {
		var r report
		if filepath.Ext(entry.Name()) == reportSuffix && read(filepath.Join(m.dir, entry.Name()), &r) == nil && r.Ranks != nil {
			all = append(all, r)
		}
	}
	slices.SortFunc(all, func(a, b report) int { return a.Ranks[0] - b.Ranks[0] })
	return all
}

func (m *Meeting) isLost(r report) bool {
	if before, isKnown := m.heard[r.Recording]; !isKnown || before.beat != r.Beat {
		m.heard[r.Recording] = heard{r.Beat, time.Now()}
	}
	return r.Failure == "" && time.Since(m.heard[r.Recording].at) > longestSilence
}

func write(path string, value any) error {
	var content bytes.Buffer
	err := gob.NewEncoder(&content).Encode(value)
	return errors.Join(err, renameio.WriteFile(path, content.Bytes(), 0o666, renameio.WithTempDir(filepath.Dir(path))))
}

func read(path string, into any) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return gob.NewDecoder(bytes.NewReader(content)).Decode(into)
}
