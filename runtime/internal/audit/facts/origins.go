package facts

import (
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

// OriginOf gives a line that says more than at, if that only starts a library's training loop. Otherwise it is nil.
func (r *Run) OriginOf(at *job.SourceLine, kind record.Origin) *job.SourceLine {
	if r.Lead == nil || r.Lead.Origins == nil || !SamePlace(at, &r.Lead.Origins.Loop) {
		return nil
	}
	for _, each := range []record.Origin{kind, record.CallOrigin, record.StepOrigin} {
		if line, ok := r.Lead.Origins.Lines[each]; ok {
			return &line
		}
	}
	return nil
}
