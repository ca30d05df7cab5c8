package external

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/external/metrics"
	"github.com/trainspec/trainspec/runtime/internal/host/sandbox"
	"github.com/trainspec/trainspec/runtime/job"
)

// needsSandbox also holds for a command that follows a watched script, since only there can it read what that wrote.
func (r *run) needsSandbox() bool {
	return r.job.Trainer.Observe || r.job.Trainer.Name == job.Command && len(r.job.Earlier) > 0
}

func (r *run) startSandboxed(l launch) (_ trainer, err error) {
	if r.job.Trainer.PassStdin {
		l.Stdin = os.Stdin
	}
	r.sandboxed, err = sandbox.Start(l.Command, sandbox.Options{
		Output: r.job.OutputDir, Log: r.outputPath(), Keep: l.keep, Earlier: r.job.Earlier, Insist: l.insist, Linger: r.job.Trainer.Observe,
	})
	return r.sandboxed, err
}

// recordHeldBack is called once the trainer has ended. It has the reader of its logs look where those were really written.
func (r *run) recordHeldBack(logs *metrics.Reader, processes []*record.Process) {
	if r.sandboxed == nil {
		return
	}
	outcome := r.sandboxed.Outcome
	r.notes = append(r.notes, outcome.Notes...)
	if outcome.Denied != "" {
		r.notes = append(r.notes, outcome.Denied)
	}
	r.heldBack = &job.HeldBack{Dir: filepath.Join(job.ResolvePath(r.job.OutputDir), sandbox.StoreName), Files: append(job.FileChanges{}, outcome.Changes...)}
	for _, p := range processes {
		r.heldBack.Uploads, r.heldBack.Offline = append(r.heldBack.Uploads, p.Uploads...), append(r.heldBack.Offline, p.Offline...)
	}
	slices.Sort(r.heldBack.Offline)
	r.heldBack.Offline = slices.Compact(r.heldBack.Offline)
	logs.Follow(r.heldBack)
}
