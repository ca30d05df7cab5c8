package train

import (
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/device"
	"github.com/trainspec/trainspec/runtime/internal/model"
	"github.com/trainspec/trainspec/runtime/internal/quant"
	"github.com/trainspec/trainspec/runtime/job"
)

// The ZeRO stage from which each kind of state is sharded.
const (
	shardsOptimizer = 1
	shardsGradients = 2
	shardsWeights   = 3
)

// declare lays the state out, but allocates nothing. A job that takes no step needs only weights.
func (st *store) declare(j *job.Job, trains bool, bundleLimit int) error {
	users := map[*model.Weight]int{}
	for _, stage := range st.model.Stages() {
		for _, w := range stage.Weights {
			users[w]++
		}
	}
	// A stage takes its bundles whole, so a weight that stages share stands alone. So does one that ZeRO pads.
	mayBundle := func(p *parameter) bool {
		return p.Shape.Size() <= bundleLimit && users[p.Weight] == 1 && (j.Layout().ZeroStage == 0 || p.Shape.Dim(0)%st.Ranks == 0)
	}

	for _, stage := range st.model.Stages() {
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
		group, err := bundleUp(trained, j.Optimizer, mayBundle)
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
func (st *store) declareFixed(p *parameter, zeroStage int) {
	parts := []shapes.Shape{p.Shape}
	if p.NF4 {
		parts = quant.NF4Shapes(p.Shape.Size())
	}
	for _, part := range parts {
		p.value = append(p.value, declareHeld(st.Session, part, zeroStage >= shardsWeights).whole())
	}
}
