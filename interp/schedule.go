package interp

import (
	"context"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/spec"
)

// aside does something slow without the invocation's lock, so that other cases go on meanwhile.
func (in *invocation) aside(wait func()) {
	in.mu.Unlock()
	defer in.mu.Lock()
	wait()
}

// startOrder lists the cases' indices as they start. Those that run alone go first, since each would empty the seats.
// External trainers, which are slow to start, go next. No case passes one whose trainer needs the machine, since that may touch any file.
func (in *invocation) startOrder(cases []*spec.Case) []int {
	order := lists.Range(0, len(cases))
	if in.Jobs == 1 || in.FailFast {
		return order
	}
	const alone, external, native = 0, 1, 2
	turn := func(i int) int {
		switch {
		case in.alone[cases[i]]:
			return alone
		case slices.ContainsFunc(cases[i].Runs, func(run spec.Run) bool { return !run.Native }):
			return external
		}
		return native
	}
	for from, to := 0, 0; to <= len(cases); to++ {
		if to == len(cases) || needsMachine(cases[to]) {
			slices.SortStableFunc(order[from:to], func(a, b int) int { return turn(a) - turn(b) })
			from = to + 1
		}
	}
	return order
}

func needsMachine(c *spec.Case) bool {
	return slices.ContainsFunc(c.Runs, func(run spec.Run) bool { return run.Alone })
}

// inOrder works on items side by side, and hands their outcomes to finish in order. The caller holds the lock, and so does each function.
// begin is called for each index of starts in turn. It returns an item's work once that may start.
func inOrder[I, O any](in *invocation, items []I, starts []int, begin func(I) func() O, finish func(item I, await func() O)) {
	outcomes := lists.Map(items, func(I) chan O { return make(chan O, 1) })
	go func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		for _, i := range starts {
			work := begin(items[i])
			go func() {
				in.mu.Lock()
				defer in.mu.Unlock()
				outcomes[i] <- work()
			}()
		}
	}()
	for i, item := range items {
		finish(item, func() (outcome O) {
			in.aside(func() { outcome = <-outcomes[i] })
			return outcome
		})
	}
}

// seat is what a case must hold to run. There are Jobs of them, and a case that runs alone takes them all.
type seat struct {
	in    *invocation
	alone bool
	// arrival counts the seats taken up to this one, and joined is set if any of those was still held.
	arrival int
	joined  bool
}

// takeSeat waits its turn. It returns nil if ctx ends first.
func (in *invocation) takeSeat(ctx context.Context, alone bool) *seat {
	s := &seat{in: in, alone: alone || in.Jobs == 1}
	var err error
	if in.aside(func() { err = in.seats.Acquire(ctx, s.weight()) }); err != nil {
		return nil
	}
	in.arrivals++
	s.arrival, s.joined = in.arrivals, in.seated > 0
	in.seated++
	return s
}

func (s *seat) weight() int64 {
	if s.alone {
		return int64(s.in.Jobs)
	}
	return 1
}

func (s *seat) leave() {
	s.in.seated--
	s.in.seats.Release(s.weight())
}

func (s *seat) hadCompany() bool { return s.joined || s.in.arrivals > s.arrival }

// runSeated is runCase for a case that has its seat. judged sees the verdict before the seat goes to the next.
// Others may be why a case ran out of time, so it then starts again alone.
func (in *invocation) runSeated(ctx context.Context, s *seat, c *spec.Case, fault string, body caseBody, judged func(*report.Case)) *trial {
	t := in.runCase(ctx, c, fault, s.alone, body)
	if t.timedOut && s.hadCompany() {
		s.leave()
		if s = in.takeSeat(ctx, true); s == nil {
			return t
		}
		in.forget(t)
		t = in.runCase(ctx, c, fault, true, body)
		t.note("it timed out beside other cases, and was run again alone")
	}
	judged(t.verdict)
	s.leave()
	return t
}
