package engine

import (
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/quant"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/job"
)

// The ZeRO stage from which each kind of state is sharded.
const (
	shardsOptimizer = 1
	shardsGradients = 2
	shardsWeights   = 3
)

// declare lays the state out, but allocates nothing. A job that takes no step needs only weights.
func (st *State) declare(j *job.Job, trains bool, bucketLimit int) error {
	users := map[*model.Weight]int{}
	for _, stage := range st.Model.Stages() {
		for _, w := range stage.Weights {
			users[w]++
		}
	}
	// A stage takes its buckets whole, so a weight that stages share stands alone. So does one that ZeRO pads.
	mayBucket := func(p *parameter) bool {
		return p.Shape.Size() <= bucketLimit && users[p.Weight] == 1 && (j.Layout().ZeroStage == 0 || p.Shape.Dim(0)%st.Ranks == 0)
	}

	for _, stage := range st.Model.Stages() {
		var trained []*parameter
		for _, w := range stage.Weights {
			if st.parameters[w] != nil {
				continue
			}
			p := &parameter{Weight: w}
			if st.parameters[w] = p; trains && w.Trainable {
				trained = append(trained, p)
			} else {
				st.declareFixed(p, j.Layout().ZeroStage)
			}
		}
		group, err := fillBuckets(trained, j.Optimizer, mayBucket)
		if err != nil {
			return err
		}
		for _, b := range group {
			b.declare(st.Session, j.Layout().ZeroStage)
		}
		if group != nil {
			st.groups = append(st.groups, group)
		}
		for _, c := range stage.Constants {
			if st.constants[c] == nil {
				st.constants[c] = st.Declare(c.Shape, device.Replicated)
			}
		}
	}
	return nil
}

// declareFixed reserves the value of a parameter that is not trained.
func (st *State) declareFixed(p *parameter, zeroStage int) {
	parts := []shapes.Shape{p.Shape}
	if p.NF4 {
		parts = quant.NF4Shapes(p.Shape.Size())
	} else if p.GPTQ != nil {
		parts = nil
		for _, part := range p.GPTQ.Parts() {
			parts = append(parts, part.Shape)
		}
	}
	for _, part := range parts {
		p.value = append(p.value, declareState(st.Session, part, zeroStage >= shardsWeights).whole())
	}
}
