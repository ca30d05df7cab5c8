package external

import (
	"context"
	"fmt"
	"os"

	"github.com/trainspec/trainspec/runtime/internal/audit/baseline"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/job"
)

// OpenRecords refuses a job's files of records before any time is spent. It gives the one to compare with, or nil.
func OpenRecords(j *job.Job) (*baseline.Record, error) {
	if j.Record != "" {
		if err := baseline.MayWrite(j.Record); err != nil {
			return nil, err
		}
	}
	if j.Against == "" {
		return nil, nil
	}
	old, err := baseline.Read(j.Against)
	if os.IsNotExist(err) {
		return nil, fmt.Errorf("there is no record %s. Make it with audit --record, or with run --update for a spec", j.Against)
	}
	return old, err
}

// useRecords compares a watched run with the old record, and writes the new one, as far as the job asks for either.
func (r *run) useRecords(ctx context.Context, watched *facts.Run, old *baseline.Record, request observer.Request) error {
	if r.job.MaxSteps != nil {
		request.StopAfter = *r.job.MaxSteps
	}
	request.SkipProbes, request.ReplayFamilies, request.SaveTokenizer = true, nil, false
	reruns := 0
	rerun := func(nudge float64, seed int) (*facts.Run, error) {
		request.Nudge, request.NudgeSeed, reruns = nudge, seed, reruns+1
		again, err := r.launcher(ctx)(fmt.Sprint("rerun-", reruns), request, nil, nil)
		if err != nil {
			return nil, err
		}
		return again.Run, nil
	}
	if old != nil {
		watched.Against = baseline.Compare(old, watched, rerun)
	}
	if r.job.Record == "" {
		return nil
	}
	taken, err := baseline.Take(watched)
	if err == nil {
		err = baseline.CheckRepeatable(taken, rerun)
	}
	if err == nil {
		err = taken.Write(job.ResolvePath(r.job.Record))
	}
	if err == nil {
		r.note("recorded in %s", r.job.Record)
	}
	return err
}
