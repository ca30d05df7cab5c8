// Package memory shares the memory of the host and of the cards among jobs that run side by side.
package memory

import (
	"context"
	"sync"
)

// Size is an amount of memory in bytes: on the host, and on each card.
type Size struct{ Host, Card int64 }

// All is more than any machine has. A lease of it is the only one.
var All = Size{Host: 1 << 60, Card: 1 << 60}

// Plus adds two sizes.
func (s Size) Plus(other Size) Size { return Size{s.Host + other.Host, s.Card + other.Card} }

// Minus subtracts a size.
func (s Size) Minus(other Size) Size { return Size{s.Host - other.Host, s.Card - other.Card} }

// Holds reports whether other fits within s.
func (s Size) Holds(other Size) bool { return other.Host <= s.Host && other.Card <= s.Card }

// Ledger leases memory, first come, first served. What does not fit is leased once nothing else is.
type Ledger struct {
	measure func() Size
	// head is held by the first in the queue, which waits on released.
	head, released chan struct{}

	mu             sync.Mutex
	budget, leased Size
	measured       bool
	leases         int
}

// NewLedger takes a function that says how much is free. That is called only while nothing is leased.
func NewLedger(measure func() Size) *Ledger {
	return &Ledger{measure: measure, head: make(chan struct{}, 1), released: make(chan struct{}, 1)}
}

// Lease is one job's share.
type Lease struct {
	ledger *Ledger
	size   Size
}

// Take waits for a lease, which must be released.
func (l *Ledger) Take(ctx context.Context, size Size) (*Lease, error) {
	select {
	case l.head <- struct{}{}:
		defer func() { <-l.head }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	for !l.admit(size) {
		select {
		case <-l.released:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return &Lease{l, size}, nil
}

func (l *Ledger) admit(size Size) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.leases > 0 && !l.budget.Holds(l.leased.Plus(size)):
		return false
	case size == All:
		l.measured = false // there is no knowing what it leaves behind
	case !l.measured:
		l.budget, l.measured = l.measure(), true
	}
	l.leased, l.leases = l.leased.Plus(size), l.leases+1
	return true
}

// Spare is what nobody has leased. It may be negative.
func (l *Ledger) Spare() Size {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.budget.Minus(l.leased)
}

// Resize reports whether the lease could take another size at once. It never waits, since two that did could wait for each other.
func (lease *Lease) Resize(size Size) bool {
	l := lease.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	leased := l.leased.Minus(lease.size).Plus(size)
	if l.leases > 1 && !l.budget.Holds(leased) {
		return false
	}
	l.leased, lease.size, l.measured = leased, size, l.measured && size != All
	return true
}

// Release gives the memory back.
func (lease *Lease) Release() {
	l := lease.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leased, l.leases = l.leased.Minus(lease.size), l.leases-1
	select {
	case l.released <- struct{}{}:
	default:
	}
}
