package watch

import (
	"errors"
	"slices"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

func TestAReplayBesideTheScriptCountsOnlyIfItSucceeds(t *testing.T) {
	const lead = 7
	for name, c := range map[string]struct {
		hasRoom bool
		pid     int
		failure error
		want    []string
	}{
		"with room":          {true, lead, nil, []string{"beside"}},
		"without room":       {false, lead, nil, []string{"afterwards"}},
		"out of memory":      {true, lead, errors.New("out of memory"), []string{"beside", "afterwards"}},
		"of another process": {true, lead + 1, nil, []string{"beside", "afterwards"}},
	} {
		t.Run(name, func(t *testing.T) {
			var ran []string
			replays := &Replays{
				Beside: func(_ *record.Replay, _ int, give func(*job.TensorComparison)) {
					if ran = append(ran, "beside"); c.failure == nil {
						give(&job.TensorComparison{Fault: "beside"})
					}
				},
				Afterwards: func(*record.Replay, int) (*job.TensorComparison, error) {
					ran = append(ran, "afterwards")
					return &job.TensorComparison{Fault: "afterwards"}, nil
				},
			}
			processes := []*record.Process{{PID: c.pid, HasRoom: c.hasRoom, Replay: &record.Replay{}}}
			replays.beginIfThereIsRoom(processes)
			replays.beginIfThereIsRoom(processes)
			got, err := replays.Result(processes[0].Replay, lead)
			if err != nil || !slices.Equal(ran, c.want) || got.Fault != c.want[len(c.want)-1] {
				t.Errorf("got %v and %v after %q, want the last of %q", got, err, ran, c.want)
			}
		})
	}
}

func TestAReplaysResultDoesNotWaitForItsGPUToBeFreed(t *testing.T) {
	freeing, isFree := make(chan struct{}), false
	replays := &Replays{Beside: func(_ *record.Replay, _ int, give func(*job.TensorComparison)) {
		give(&job.TensorComparison{})
		<-freeing
		isFree = true
	}}
	replays.beginIfThereIsRoom([]*record.Process{{HasRoom: true, Replay: &record.Replay{}}})
	if got, err := replays.Result(nil, 0); got == nil || err != nil {
		t.Errorf("got %v and %v", got, err)
	}
	close(freeing)
	if replays.Wait(); !isFree {
		t.Error("Wait returned while the GPU was held")
	}
}
