package watch

import (
	"sync"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// Replays has the built-in trainer repeat a step while the script still runs, if its GPU has room, and else afterwards.
type Replays struct {
	// Beside may be nil. It gives its result at once, and returns when it has left nothing on the GPU.
	Beside     func(step *record.Replay, pid int, give func(*job.TensorComparison))
	Afterwards facts.Replayer

	pid    int
	result func() *job.TensorComparison
	beside sync.WaitGroup
}

func (r *Replays) beginIfThereIsRoom(processes []*record.Process) {
	p := lists.Find(processes, func(p *record.Process) bool { return p.HasRoom && p.Replay != nil })
	if r == nil || r.Beside == nil || p == nil || r.result != nil {
		return
	}
	step, given := p.Replay, make(chan *job.TensorComparison, 1)
	r.pid, r.result = p.PID, sync.OnceValue(func() *job.TensorComparison { return <-given })
	r.beside.Go(func() {
		defer close(given)
		r.Beside(step, r.pid, func(comparison *job.TensorComparison) { given <- comparison })
	})
}

// Wait returns once the GPU is free for another run.
func (r *Replays) Wait() {
	if r != nil {
		r.beside.Wait()
	}
}

// Result is a facts.Replayer.
func (r *Replays) Result(step *record.Replay, pid int) (*job.TensorComparison, error) {
	if r.result != nil && r.pid == pid && r.result() != nil {
		return r.result(), nil
	}
	r.Wait() // one that has failed is tried again, with the GPU to itself
	return r.Afterwards(step, pid)
}
