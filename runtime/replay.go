package runtime

import (
	"context"
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/replay"
	"github.com/trainspec/trainspec/runtime/internal/native/train"
	"github.com/trainspec/trainspec/runtime/job"
)

// replay has the built-in trainer repeat the step that one of a watched script's processes has left.
func (r *Runner) replay(ctx context.Context, j *job.Job, step *record.Replay, pid int, progress func(job.Event)) (*job.TensorComparison, error) {
	dir := filepath.Join(observer.ReplayDir(j.OutputDir), strconv.Itoa(pid))
	_, result, err := r.assign(ctx, train.Task{Job: &job.Job{}, Replay: &replay.Task{Dir: dir, Step: step}}, progress)
	if err != nil {
		// The directory is gone by the time that anyone reads this.
		reason, _, _ := strings.Cut(strings.NewReplacer(dir+"/", "", dir, "the model").Replace(err.Error()), "\n")
		return nil, errors.New(reason)
	}
	return result.Audit.Replay, nil
}
