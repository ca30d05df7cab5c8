package watch

import (
	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// Replays has the built-in trainer repeat a step while the script still runs, if its GPU has room, and else afterwards.
type Replays struct {
	// Beside may be nil. It leaves nothing on the GPU.
	Beside, Afterwards facts.Replayer

	pid        int
	done       chan struct{}
	comparison *job.TensorComparison
}

func (r *Replays) beginIfThereIsRoom(processes []*record.Process) {
	p := lists.Find(processes, func(p *record.Process) bool { return p.HasRoom && p.Replay != nil })
	if r == nil || r.Beside == nil || p == nil || r.done != nil {
		return
	}
	r.pid, r.done = p.PID, make(chan struct{})
	go func(step *record.Replay) {
		defer close(r.done)
		if comparison, err := r.Beside(step, r.pid); err == nil { // or else it is tried again, with the GPU to itself
			r.comparison = comparison
		}
	}(p.Replay)
}

// Wait returns once the GPU is free for another run of the script.
func (r *Replays) Wait() {
	if r != nil && r.done != nil {
		<-r.done
	}
}

// Result is a facts.Replayer.
func (r *Replays) Result(step *record.Replay, pid int) (*job.TensorComparison, error) {
	if r.Wait(); r.comparison != nil && r.pid == pid {
		return r.comparison, nil
	}
	return r.Afterwards(step, pid)
}
