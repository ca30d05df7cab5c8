package interp

import (
	"context"

	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/spec"
)

// Session runs a plan's cases one at a time, for a caller that chooses their order. As in Run, identical jobs are trained once.
type Session struct{ in *invocation }

// NewSession takes a plan without errors. Selection, FailFast and Jobs are the caller's business. The session must be closed.
func NewSession(plan *spec.Plan, runtime Runtime, options Options) *Session {
	return &Session{newInvocation(plan, runtime, options)}
}

// Run carries out one case of the plan, and returns its verdict. The console gets only the progress.
func (s *Session) Run(ctx context.Context, c *spec.Case) *report.Case {
	s.in.mu.Lock()
	defer s.in.mu.Unlock()
	return s.in.runCase(ctx, c, "", true, (*trial).followSpec).verdict
}

// Close lets another invocation take the output directory.
func (s *Session) Close() { s.in.close() }
