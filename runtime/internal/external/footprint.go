package external

import (
	"context"

	"github.com/trainspec/trainspec/runtime/internal/host/memory"
	"github.com/trainspec/trainspec/runtime/internal/native/inputs"
	"github.com/trainspec/trainspec/runtime/job"
)

// What a Python that has imported PyTorch takes before it has a model.
const pythonBytes, pythonCardBytes = 1 << 30, 1 << 30

// Footprint is a generous guess at the memory that a job will take, or memory.All where nothing can be guessed.
// A user's own trainer is taken to be small, since whoever lets it share the machine knows better than we do.
func Footprint(ctx context.Context, j job.Job, onCard bool, progress func(job.Event)) memory.Size {
	var tensors int64
	switch j.Trainer.Name {
	case job.Command:
	case job.Transformers:
		shape := j
		shape.Dataset, shape.EvalDataset, shape.MaxSteps, shape.ValSetSize = nil, nil, new(0), 0
		in, err := inputs.Read(ctx, &shape, progress)
		if err != nil || in.Model == nil {
			return memory.All // the run will say what is wrong, if anything is
		}
		defer in.Close()
		tensors = tensorBytes(&j, in)
	default:
		return memory.All
	}
	ranks := int64(j.Layout().Data)
	// Even with cards, PyTorch may leave the ranks on the host.
	size := memory.Size{Host: ranks * (pythonBytes + tensors)}
	if onCard {
		size.Card = pythonCardBytes + tensors
	}
	return size
}

// tensorBytes is for one rank in fp32, with AdamW and attention that keeps its scores.
func tensorBytes(j *job.Job, in inputs.Inputs) int64 {
	m := in.Model
	parameters, trainable := m.CountParameters()
	perLayer := 16*m.Hidden + 4*m.Intermediate + 2*m.Heads*j.SequenceLen
	perToken := float64(len(m.Layers))*float64(perLayer) + 4*float64(m.Vocabulary)
	floats := 2*float64(parameters) + 4*float64(trainable) + perToken*float64(j.MicroBatchSize)*float64(j.SequenceLen)
	return int64(min(4*floats, 1<<50))
}
