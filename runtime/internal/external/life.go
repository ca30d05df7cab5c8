package external

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/life"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/reported"
	"github.com/trainspec/trainspec/runtime/internal/audit/watch"
	"github.com/trainspec/trainspec/runtime/internal/external/metrics"
	"github.com/trainspec/trainspec/runtime/internal/host/sandbox"
	"github.com/trainspec/trainspec/runtime/job"
)

// mostRecuts lets the guess of a window grow to 512 batches, and then be set right.
const mostRecuts = 4

// observeFitting starts the script again if its epochs were cut for another window of micro-batches than it has.
func (r *run) observeFitting(ctx context.Context, request *observer.Request) (*run, *facts.Run, metrics.Log, error) {
	for attempt := 0; ; attempt++ {
		watched, log, err := r.observe(ctx, *request)
		recut, asks := errors.AsType[watch.Recut](err)
		if !asks || attempt == mostRecuts {
			return r, watched, log, err
		}
		r.replays.Wait()
		r.meeting.Close()
		if err := errors.Join(os.RemoveAll(r.job.OutputDir), os.Mkdir(r.job.OutputDir, 0o777)); err != nil {
			return r, nil, log, err
		}
		again := newRun(r.job, r.device, r.progress)
		request.Window, again.replays, r = recut.Window, r.replays, again
	}
}

func (r *run) outcome(watched *facts.Run) *life.Outcome {
	return &life.Outcome{Run: watched, Files: slices.Concat(r.job.Earlier, r.heldBack.Files), Dir: r.job.OutputDir}
}

// launcher runs the script in directories within this run's. None of its writes to the user's files is real.
func (r *run) launcher(ctx context.Context) life.Launcher {
	return func(name string, request observer.Request, args []string, earlier *life.Outcome) (*life.Outcome, error) {
		if r.meeting.IsSpread() {
			return nil, errors.New("a script whose ranks run on several hosts cannot be started again. Audit it on one host, with fewer ranks")
		}
		r.replays.Wait()
		j := *r.job
		j.OutputDir, j.SharedDir, j.MaxSteps, j.Watchdog = r.inputPath(name), "", nil, nil
		j.Trainer.Command, j.Trainer.KeepWrites, j.Trainer.Metrics, j.Trainer.PassStdin = slices.Concat(j.Trainer.Command, args), nil, nil, false
		again := newRun(&j, r.device, r.progress)
		if earlier != nil {
			j.Earlier, again.values[outputDir] = earlier.Files, earlier.Dir
		}
		if err := os.MkdirAll(j.OutputDir, 0o777); err != nil {
			return nil, err
		}
		watched, _, err := again.observe(ctx, request)
		if err != nil {
			return nil, err
		}
		return again.outcome(watched), nil
	}
}

// readReported reads the script's output, and the files that it wrote.
func (r *run) readReported() []reported.Number {
	paths := []string{r.outputPath()}
	_ = filepath.WalkDir(r.job.OutputDir, func(path string, entry fs.DirEntry, err error) error {
		within, _ := filepath.Rel(r.job.OutputDir, path)
		if err == nil && entry.IsDir() && IsOurs(within) && within != sandbox.StoreName && filepath.Dir(within) == "." {
			return fs.SkipDir
		} else if err == nil && within != job.LogName {
			paths = append(paths, path)
		}
		return nil
	})
	return reported.Read(paths)
}
