package device

import (
	"math"
	"slices"
	"testing"

	"github.com/gomlx/gomlx/pkg/core/graph"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

func TestALongSumKeepsItsPrecision(t *testing.T) {
	const n = 1 << 22
	s := newSession(t, 1)
	x := upload(s, slices.Repeat([]float32{0.1}, n), 1, n)
	sum := s.Run(Call{Name: "sum", Inputs: []*Array{x}, Build: func(t *tracing.Trace, in, _ []*graph.Node) (outputs, _ []*graph.Node) {
		return []*graph.Node{t.LongSum(in[0], 1)}, nil
	}})[0]
	if got := tensor.View[float32](s.Read(sum))[0]; got != n*float32(0.1) {
		t.Errorf("got %v (%v)", got, s.Err())
	}
}

func TestBothWaysToSoftmaxStatisticsFollowTheFormula(t *testing.T) {
	infinity := float32(math.Inf(1))
	s := newSession(t, 1)
	x := upload(s, []float32{0, 1, 2, -1000, -1001, -1000, 900, -infinity, 0, 1, infinity, 1, 1, float32(math.NaN()), 1}, 5, 3)
	want := []float64{math.Log(1 + math.E + math.E*math.E), -1000 + math.Log(2+1/math.E), 900}
	results := s.Run(Call{Name: "statistics", Inputs: []*Array{x}, Build: func(t *tracing.Trace, in, _ []*graph.Node) (outputs, _ []*graph.Node) {
		for _, t.OnCard = range []bool{false, true} {
			peak, total := t.SoftmaxStatistics(in[0])
			outputs = append(outputs, graph.Add(peak, graph.Log(total)))
		}
		return outputs, nil
	}})
	for way, result := range results {
		for row, value := range tensor.View[float32](s.Read(result)) {
			got := float64(value)
			right := math.IsNaN(got) || math.IsInf(got, 0) // for the rows that have overflowed
			if row < len(want) {
				right = math.Abs(got/want[row]-1) < 2e-7
			}
			if !right {
				t.Errorf("way %d gives %v for row %d (%v)", way, got, row, s.Err())
			}
		}
	}
}
