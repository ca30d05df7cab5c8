package worker

import (
	"slices"
	"sync"
)

// Pool keeps idle workers for the next jobs. It is safe for concurrent use.
type Pool struct {
	// Kind is their device's.
	Kind string
	mu   sync.Mutex
	idle []*Process
}

// Take gives the worker that was used last, or starts one.
func (p *Pool) Take() (*Process, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		w := p.idle[last]
		p.idle = p.idle[:last]
		return w, nil
	}
	return Start(p.Kind)
}

// Put takes a worker back, unless it has ended.
func (p *Pool) Put(w *Process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !w.Stopped() {
		p.idle = append(p.idle, w)
	}
}

// Retain stops the idle workers that keep refuses. It asks about the one used last first.
func (p *Pool) Retain(keep func(*Process) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var stopping sync.WaitGroup // the driver takes a while to free a card
	for _, w := range slices.Backward(p.idle) {
		if !keep(w) {
			stopping.Go(w.Stop)
		}
	}
	stopping.Wait()
	p.idle = slices.DeleteFunc(p.idle, (*Process).Stopped)
}
