package data

import (
	"context"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/trainspec/trainspec/runtime/job"
)

func syntheticJob(rows, batch int) *job.Job {
	j := newJob(job.Dataset{Format: "synthetic", NumRows: rows})
	j.SequenceLen, j.MicroBatchSize, j.Shuffle = 16, batch, true
	return j
}

func indices(rows []Row) []int {
	var indices []int
	for _, s := range slices.Concat(rows...) {
		indices = append(indices, s.Index)
	}
	return indices
}

func upTo(n int) []int { return rowOrder(n, &job.Job{}, 0) }

func TestStepsInFileOrder(t *testing.T) {
	j := syntheticJob(5, 2)
	j.Shuffle, j.NumEpochs = false, 1.5
	p := mustPrepare(t, j)
	var steps [][]int
	for step := range p.TotalSteps() {
		steps = append(steps, indices(p.Step(step)))
	}
	equal(t, steps, [][]int{{0, 1}, {2, 3}, {4}, {0, 1}, {2, 3}})
	j.MaxSteps = new(7)
	equal(t, p.TotalSteps(), 7)
}

func TestEachEpochIsItsOwnPermutation(t *testing.T) {
	for _, packing := range []bool{false, true} {
		j := syntheticJob(30, 4)
		j.SamplePacking = packing
		p := mustPrepare(t, j)
		epochs := make([][]int, 2)
		for step := range 2 * p.StepsPerEpoch() {
			epochs[step/p.StepsPerEpoch()] = append(epochs[step/p.StepsPerEpoch()], indices(p.Step(step))...)
		}
		for _, epoch := range epochs {
			equal(t, slices.Sorted(slices.Values(epoch)), upTo(30))
		}
		if slices.IsSorted(epochs[0]) || slices.Equal(epochs[0], epochs[1]) {
			t.Errorf("the epochs are %v", epochs)
		}
		equal(t, mustPrepare(t, j).Step(p.StepsPerEpoch()+1), p.Step(p.StepsPerEpoch()+1))
	}
}

func TestEqualProductsSeeEqualData(t *testing.T) {
	split := syntheticJob(30, 1)
	split.GradientAccumulationSteps, split.Parallel = 2, &job.Parallel{Data: 2, Sequence: 2}
	a, b := mustPrepare(t, syntheticJob(30, 4)), mustPrepare(t, split)
	for step := range 10 {
		equal(t, b.Step(step), a.Step(step))
	}
}

func TestValSetSize(t *testing.T) {
	j := syntheticJob(100, 1)
	j.ValSetSize = 0.07
	p := mustPrepare(t, j)
	equal(t, []int{len(p.Eval), p.Summary.Rows}, []int{7, 93})
	equal(t, slices.Sorted(slices.Values(indices(slices.Concat(p.Train, p.Eval)))), upTo(100))

	j.Shuffle = false
	equal(t, mustPrepare(t, j).Eval, p.Eval)
	j.Seed++
	if slices.Equal(indices(mustPrepare(t, j).Eval), indices(p.Eval)) {
		t.Error("the seed changes nothing")
	}
	j.ValSetSize = 0.999
	_, err := prepare(t, j)
	wantError(t, err, "leaves none of 100 rows to train on")
}

func TestEvaluationAlone(t *testing.T) {
	j := syntheticJob(3, 1)
	j.Dataset, j.EvalDataset = nil, j.Dataset
	_, err := prepare(t, j)
	wantError(t, err, "no dataset to train on")
	j.MaxSteps = new(0)
	p := mustPrepare(t, j)
	equal(t, []int{len(p.Train), len(p.Eval), p.TotalSteps()}, []int{0, 3, 0})
}

func TestPrepareStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Prepare(ctx, syntheticJob(10, 1), nil, 100, nil, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestPackingEqualsPlainFirstFit(t *testing.T) {
	const capacity = 20
	for seed := range 200 {
		var samples []Sample
		var want []Row
		var room []int
		for i, length := range rapid.SliceOfN(rapid.IntRange(2, capacity), 1, 40).Example(seed) {
			samples = append(samples, Sample{IDs: make([]int32, length), Index: i})
			pack := slices.IndexFunc(room, func(free int) bool { return free >= length })
			if pack < 0 {
				pack, want, room = len(want), append(want, nil), append(room, capacity)
			}
			want[pack], room[pack] = append(want[pack], samples[i]), room[pack]-length
		}
		equal(t, packFirstFit(samples, capacity), want)
	}
}
