// Package engine runs a model on a device. It gives each target's log-probability, takes a weight
// for each, and accumulates and applies the gradient. It knows no loss.
package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/internal/native/fault"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/random"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/job"
)

// Engine runs the model one stage to a program. Like layers share their programs, so
// compiling takes no longer for a deep model than for a shallow one.
type Engine struct {
	*State
	batch.Geometry
	// Precision is the one in use: never "auto".
	Precision string
	Kernels   map[*model.Stage]Kernel
	// SpareMemory is set for a job with memory to spare. Unless it checkpoints its gradients,
	// it spends some on quicker steps: see roundWeights, EnlargeChunks and model.Pass.KeepCheap.
	SpareMemory bool
	// These are set for one that spends compile time on them: see device.Link.
	LinksPasses, LinksUpdates bool
	// Notes tell of fallbacks.
	Notes []string

	hooks *fault.Hooks
	// keeps is set if the forward pass saves its products for the backward pass.
	// Otherwise, with gradient checkpointing, only each layer's input is saved.
	keeps bool
}

// Options are what no job can ask.
type Options struct {
	// ScoresOnly leaves gradients and the optimiser out.
	ScoresOnly bool

	// These let tests reach, on a CPU and with a tiny model, what cards and large jobs do.
	MaxDevices  int // ranks are folded onto no more than these
	BucketLimit int // replaces the device's
	SpareMemory bool
}

// New lays a job's state out on a device, and allocates nothing before Load. It must be closed.
func New(d *device.Device, j *job.Job, m *model.Model, plan *data.Plan, hooks *fault.Hooks, options Options) (*Engine, error) {
	precision, err := resolvePrecision(j.Precision, d)
	if err != nil {
		return nil, err
	}
	session, err := d.NewSession(j.Layout().Ranks(), options.MaxDevices)
	if err != nil {
		return nil, err
	}
	session.Deterministic = j.Deterministic
	trains := plan.TotalSteps() > 0 && !options.ScoresOnly
	e := &Engine{State: newState(session, m), Geometry: batch.Plan(j, m, plan, d.Kind), Precision: precision, hooks: hooks, keeps: trains && !j.GradientCheckpointing}
	e.Kernels, e.Notes = chooseKernels(j, m, d, precision)
	if err = e.declare(j, trains, cmp.Or(options.BucketLimit, bucketLimits[d.Kind])); err == nil {
		// Even a dry run lays a micro-batch out on the host, so first see that one layer's input fits.
		err = e.CheckFits(4 * e.MostTokens() * int64(m.Hidden) / int64(e.Devices))
	}
	if err != nil {
		e.Close()
		return nil, err
	}
	if e.SpareMemory = trains && (options.SpareMemory || e.hasMemoryToSpare()); e.SpareMemory && e.keeps {
		e.EnlargeChunks(plan.Train)
	}
	if trains && j.GradientAccumulationSteps == 1 {
		e.appointWriters()
	}
	return e, nil
}

// InFP32 is the same model and state with products in fp32, for measurements that half precision would drown.
func (e *Engine) InFP32() *Engine {
	precise := *e
	precise.Precision, precise.Kernels = "fp32", maps.Clone(e.Kernels)
	maps.DeleteFunc(precise.Kernels, func(_ *model.Stage, k Kernel) bool { return k == FusedKernel })
	return &precise
}

// Batches cuts rows into micro-batches, leaving out those that have no target.
func (e *Engine) Batches(rows []data.Row, dropout random.Key) []*batch.Batch {
	return slices.DeleteFunc(e.Split(rows, dropout), func(b *batch.Batch) bool {
		e.hooks.Batch(b)
		return batch.Supervised(b) == 0
	})
}

// FirstOf is the rows of the first micro-batch.
func (e *Engine) FirstOf(rows []data.Row) []data.Row { return rows[:min(len(rows), e.RowsAtOnce())] }

func (e *Engine) dtype() dtypes.DType { return model.StorageType(e.Precision) }

func (e *Engine) upload(t tensor.Tensor, placement device.Placement) *device.Array {
	return e.Upload(t.Shape, placement, t.Data)
}

func (e *Engine) linkIf(links bool, name string, work func()) {
	if links {
		e.Link(name, work)
	} else {
		work()
	}
}
