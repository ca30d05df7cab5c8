package runtime

import (
	"context"
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/replay"
	"github.com/trainspec/trainspec/runtime/internal/audit/watch"
	"github.com/trainspec/trainspec/runtime/internal/native/train"
	"github.com/trainspec/trainspec/runtime/job"
)

// replays has the built-in trainer repeat the step that a watched script leaves. release ends the script's lease of memory.
func (r *Runner) replays(ctx context.Context, j *job.Job, release func(), progress func(job.Event)) *watch.Replays {
	replays := &watch.Replays{Afterwards: replayer(j, func(task train.Task) (job.Device, *job.Result, error) {
		release()
		return r.assign(ctx, task, progress)
	})}
	if r.onCard && !j.Shares { // the script's lease is then of all memory
		replays.Beside = func(step *record.Replay, pid int, give func(*job.TensorComparison)) {
			w, err := r.workers.Take()
			if err != nil {
				return
			}
			defer w.Stop()
			do := func(task train.Task) (job.Device, *job.Result, error) { return w.Do(ctx, task, nil, progress) }
			if comparison, err := replayer(j, do)(step, pid); err == nil {
				give(comparison)
			}
		}
	}
	return replays
}

func replayer(j *job.Job, carryOut func(train.Task) (job.Device, *job.Result, error)) facts.Replayer {
	return func(step *record.Replay, pid int) (*job.TensorComparison, error) {
		dir := filepath.Join(observer.ReplayDir(j.OutputDir), strconv.Itoa(pid))
		_, result, err := carryOut(train.Task{Job: &job.Job{}, Replay: &replay.Task{Dir: dir, Step: step}})
		if err != nil {
			// The directory is gone by the time that anyone reads this.
			reason, _, _ := strings.Cut(strings.NewReplacer(dir+"/", "", dir, "the model").Replace(err.Error()), "\n")
			return nil, errors.New(reason)
		}
		return result.Audit.Replay, nil
	}
}
