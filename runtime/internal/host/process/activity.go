package process

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"github.com/trainspec/trainspec/internal/lists"
)

const (
	// ticksPerSecond is the unit of processor time in /proc.
	ticksPerSecond = 100
	// idleShare of one core is what launchers and loaders spend on polling.
	idleShare = 0.03
	// idleBytes is more than a heartbeat writes in the time that is looked at.
	idleBytes    = 64
	idleInterval = time.Second

	quietInterval      = 50 * time.Millisecond
	longestWaitToQuiet = 30 * time.Second
)

// usage is what a command's live processes have used so far.
type usage struct {
	ticks, written int
	// processes is the sum of their ids, which changes when one starts or ends.
	processes int
}

// usage leaves out what the launchers of some processes write, which is only heartbeats and those processes' own output.
func (f Family) usage(launched ...int) (total usage) {
	members, launchers := f.members(), map[int]bool{}
	for _, pid := range launched {
		for pid > 0 {
			pid = lists.Find(members, func(s procfs.ProcStat) bool { return s.PID == pid }).PPID
			launchers[pid] = !slices.Contains(launched, pid)
		}
	}
	for _, s := range members {
		total.ticks += int(s.UTime + s.STime)
		total.processes += s.PID
		if p, err := procfs.NewProc(s.PID); err == nil && !launchers[s.PID] {
			counters, _ := p.IO() // zero if the process has just ended
			total.written += int(counters.WChar)
		}
	}
	return total
}

// AwaitQuiet waits, within limits, until none of the command's processes is writing.
func (f Family) AwaitQuiet(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, longestWaitToQuiet)
	defer cancel()
	for before := f.usage(); ctx.Err() == nil; {
		time.Sleep(quietInterval)
		now := f.usage()
		if now.written-before.written < idleBytes {
			return
		}
		before = now
	}
}

// IdleTimer measures how long a command has neither computed nor written.
type IdleTimer struct {
	family           Family
	last             usage
	lookedAt, busyAt time.Time
}

// NewIdleTimer starts one.
func NewIdleTimer(f Family) *IdleTimer {
	return &IdleTimer{family: f, lookedAt: time.Now(), busyAt: time.Now()}
}

// Idle looks again, if it has not for a moment. It stays 0 where /proc shows nothing.
// workers lists the processes that do the work, if they are known.
func (t *IdleTimer) Idle(workers func() []int) time.Duration {
	if elapsed := time.Since(t.lookedAt); elapsed >= idleInterval {
		now := t.family.usage(workers()...)
		computed := float64(now.ticks-t.last.ticks) > idleShare*ticksPerSecond*elapsed.Seconds()
		if computed || now.written > t.last.written || now.processes != t.last.processes || now.processes == 0 {
			t.busyAt = time.Now()
		}
		t.last, t.lookedAt = now, time.Now()
	}
	return t.lookedAt.Sub(t.busyAt)
}
