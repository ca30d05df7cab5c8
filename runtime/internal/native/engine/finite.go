package engine

import (
	"fmt"
	"math"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

// allFinite looks at the trained weights where they are, since reading a large model back takes seconds.
func (st *State) allFinite() bool {
	spoilt := st.Declare(shapes.Make(dtypes.Float32, 1), device.Replicated)
	defer st.Free(spoilt)
	st.Zero(spoilt)
	for _, group := range st.groups {
		values := lists.Map(group, func(b *bucket) *device.Array { return b.value.Array })
		st.Run(device.Call{
			Name: "finite", Quick: true, Inputs: values, Updates: []*device.Array{spoilt},
			Build: func(_ *tracing.Trace, values, count []*graph.Node) (_, updated []*graph.Node) {
				for _, value := range values {
					count[0] = graph.Add(count[0], graph.ReduceAllSum(graph.ConvertDType(graph.LogicalNot(graph.IsFinite(value)), dtypes.Float32)))
				}
				return nil, count
			},
		})
	}
	return len(st.groups) == 0 || tensor.View[float32](st.Read(spoilt))[0] == 0
}

// NonfiniteWeights names the first trained weight that holds a NaN or an infinity, or is "".
func (st *State) NonfiniteWeights() string {
	if st.allFinite() {
		return ""
	}
	for _, p := range st.trained() {
		values, count := st.Value(p.Weight).Floats(), 0
		for _, x := range values {
			if math.IsNaN(float64(x)) || math.IsInf(float64(x), 0) {
				count++
			}
		}
		if count > 0 {
			return fmt.Sprintf("%s (%d of its %d)", p.Name, count, len(values))
		}
	}
	return ""
}
