package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/trainspec/trainspec/runtime/internal/external/metrics"
	"github.com/trainspec/trainspec/runtime/internal/host/process"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	shortestPause = 200 * time.Millisecond
	// pauseFactor keeps the reading of a long log to a small share of one core.
	pauseFactor = 20
)

// trainer is a command under way, in a sandbox or not.
type trainer interface {
	Exited() <-chan struct{}
	Err() error
	Stop()
}

func (r *run) outputPath() string { return filepath.Join(r.job.OutputDir, job.LogName) }

// start starts the trainer, once the reader of its logs knows which files are older.
func (r *run) start(ctx context.Context, l launch) (trainer, *metrics.Reader, error) {
	reader, err := metrics.NewReader(l.sources)
	if err != nil {
		return nil, nil, err
	}
	l.Env = r.environment(l.Env)
	trainer, err := r.spawn(ctx, l)
	if err != nil {
		reader.Close()
		return nil, nil, fmt.Errorf("the trainer did not start: %w", err)
	}
	r.started = l.Command
	return trainer, reader, nil
}

// supervise runs the trainer to its end, and returns what it logged. An error shows the end of its output.
func (r *run) supervise(ctx context.Context, l launch) (metrics.Log, error) {
	trainer, reader, err := r.start(ctx, l)
	if err != nil {
		return metrics.Log{}, err
	}
	defer reader.Close()
	log, err := r.follow(ctx, trainer, reader)
	trainer.Stop()
	if err := cmp.Or(err, r.checkLogged(log)); err != nil {
		return log, r.withOutput(err)
	}
	return log, nil
}

func (r *run) checkLogged(log metrics.Log) error {
	evaluatesOnly := r.job.MaxSteps != nil && *r.job.MaxSteps == 0
	switch {
	case len(log.Tags) == 0:
		return errors.New(strings.Join(append([]string{"the trainer logged nothing"}, log.Notes...), "; ") +
			". If it logs only every so many steps, it may have ended before the first of those")
	case r.job.Watchdog != nil && !evaluatesOnly && log.Results[metrics.Loss].Values == nil:
		return errors.New("the trainer logged no loss for the watchdog to watch")
	}
	return nil
}

// follow returns when the trainer exits, the watchdog trips or ctx ends.
func (r *run) follow(ctx context.Context, trainer trainer, reader *metrics.Reader) (metrics.Log, error) {
	for pause := shortestPause; ; {
		select {
		case <-ctx.Done():
			return metrics.Log{}, fmt.Errorf("the trainer was stopped: %w", context.Cause(ctx))
		case <-trainer.Exited():
			r.recordHeldBack(reader, nil)
			if err := trainer.Err(); err != nil {
				return metrics.Log{}, fmt.Errorf("the trainer failed (%w)", err)
			}
			return r.read(reader, false)
		case <-time.After(pause):
		}
		started := time.Now()
		// A file that is being rewritten may be unreadable for a moment, so only the last reading can fail.
		if log, err := r.read(reader, true); err == nil && tripsAt(r.job.Watchdog, log.Results[metrics.Loss].Values) > 0 {
			return log, nil
		}
		pause = max(shortestPause, pauseFactor*time.Since(started))
	}
}

// read also reports progress.
func (r *run) read(reader *metrics.Reader, running bool) (metrics.Log, error) {
	log, err := reader.Read(running)
	if loss := log.Results[metrics.Loss]; len(loss.Values) > 0 {
		last := len(loss.Values) - 1
		r.progress(job.Event{Phase: job.Training, Done: int64(stepOf(loss, last)), Total: int64(r.totalSteps()), Loss: loss.Values[last]})
	}
	return log, err
}

// totalSteps is 0 if it is not known.
func (r *run) totalSteps() int {
	switch {
	case r.job.MaxSteps != nil:
		return *r.job.MaxSteps
	case r.inputs != nil:
		return r.inputs.Plan.TotalSteps()
	}
	return 0
}

// environment is what the trainer gets on top of our own. Its declared variables win.
func (r *run) environment(declared map[string]string) map[string]string {
	env := map[string]string{"PYTHONUNBUFFERED": "1"}
	if r.device == "cpu" {
		env["CUDA_VISIBLE_DEVICES"] = ""
	}
	if dir, ok := ChosenPythonDir(); ok {
		env["PATH"] = dir + string(os.PathListSeparator) + os.Getenv("PATH")
	}
	maps.Copy(env, declared)
	return env
}

func (r *run) describeLaunch() *job.Launch {
	tail, err := process.Tail(r.outputPath())
	if err != nil {
		tail = err.Error()
	}
	return &job.Launch{Command: r.started.Args, Dir: r.started.Dir, Output: tail, HeldBack: r.heldBack}
}

func (r *run) withOutput(cause error) error {
	if r.sandboxed != nil && r.sandboxed.Outcome.Denied != "" {
		cause = fmt.Errorf("%w. Before that, %s", cause, r.sandboxed.Outcome.Denied)
	}
	failure := &job.TrainerError{Err: fmt.Errorf("%w. It printed nothing", cause), Launch: *r.describeLaunch()}
	if tail := failure.Launch.Output; tail != "" {
		failure.Err = fmt.Errorf("%w. The end of its output, from %s:\n%s", cause, r.outputPath(), tail)
	}
	return failure
}
