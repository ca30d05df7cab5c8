package runtime

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/host/memory"
	"github.com/trainspec/trainspec/runtime/job"
)

// sideBySide starts a long job for each seed at once. watch hears of each one's steps.
func sideBySide(t *testing.T, r *Runner, seeds int, watch func(seed int, e job.Event)) ([]*job.Result, []error) {
	results, errs := make([]*job.Result, seeds), make([]error, seeds)
	var jobs sync.WaitGroup
	for seed := range seeds {
		j := tinyJob(t, fmt.Sprintf(`{"max_steps": 200, "seed": %d}`, seed))
		j.Shares = true
		jobs.Go(func() {
			results[seed], errs[seed] = r.Run(t.Context(), j, func(e job.Event) {
				if e.Phase == job.Training {
					watch(seed, e)
				}
			})
		})
	}
	jobs.Wait()
	return results, errs
}

func runnerWithMemory(t *testing.T, bytes int64) *Runner {
	r := cpuRunner(t)
	r.ledger = memory.NewLedger(func() memory.Size { return memory.Size{Host: bytes} })
	return r
}

func TestACrashLeavesTheJobBesideItAsItWouldBeAlone(t *testing.T) {
	r := runnerWithMemory(t, 4*workerBytes)
	var training sync.WaitGroup
	training.Add(2)
	results, errs := sideBySide(t, r, 2, func(seed int, e job.Event) {
		if e.Done != 1 {
			return
		}
		training.Done()
		if training.Wait(); seed == 0 {
			_ = syscall.Kill(workerIDs(t)[0], syscall.SIGABRT)
		}
	})
	spared := slices.Index(errs, nil)
	if spared < 0 || !strings.Contains(fmt.Sprint(errs[1-spared]), "the training process died") {
		t.Fatalf("got %v, want one crash", errs)
	}
	if alone := mustRun(t, r, fmt.Sprintf(`{"max_steps": 200, "seed": %d}`, spared)); !slices.Equal(results[spared].Loss, alone.Loss) {
		t.Errorf("it has the losses %v, and alone %v", results[spared].Loss, alone.Loss)
	}
}

// Two workers fit, but not their arrays, which only a rehearsal shows.
func TestJobsThatDoNotFitTogetherTakeTurns(t *testing.T) {
	var training atomic.Int32
	_, errs := sideBySide(t, runnerWithMemory(t, 2*workerBytes), 2, func(_ int, e job.Event) {
		if e.Done == 1 && training.Add(1) > 1 {
			t.Error("both trained at once")
		} else if e.Done == e.Total {
			training.Add(-1)
		}
	})
	if !slices.Equal(errs, []error{nil, nil}) {
		t.Error(errs)
	}
}

func TestAJobThatLackedMemoryBesideOthersGoesAgainAlone(t *testing.T) {
	for says, again := range map[string]bool{"CUDA out of memory": true, "no such option": false} {
		dir := t.TempDir()
		result, err := cpuRunner(t).Run(t.Context(), job.Job{
			OutputDir: t.TempDir(), Shares: true,
			Trainer: job.Trainer{
				Name: job.Command, Dir: dir, Metrics: []job.MetricSource{{Format: "json", Path: "loss.json"}},
				Command: []string{"sh", "-c", "if mkdir tried; then echo " + says + "; exit 1; fi; echo [1] > loss.json"},
			},
		}, nil)
		if again != (err == nil) || again && !strings.Contains(fmt.Sprint(result.Notes), "trained again alone") {
			t.Errorf("%s: got %+v, %v", says, result, err)
		}
	}
}
