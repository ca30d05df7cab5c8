package replay

import (
	"context"
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/compare/noise"
	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/internal/native/engine"
	"github.com/trainspec/trainspec/runtime/internal/native/fault"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/job"
)

// reference is the built-in trainer, ready to take a script's step.
type reference struct {
	*engine.Engine
	batches []microBatch
}

// microBatch has the script's rows that it was made of.
type microBatch struct {
	*batch.Batch
	rows []record.ReplayRow
}

// open compiles the step, with the named fault if there is one. The reference must be closed.
func open(ctx context.Context, d *device.Device, task Task, faultName string, progress func(job.Event)) (*reference, error) {
	j := jobOf(task)
	packed := *j // as a fault sees it; the engine would pad each row of such a job to sequence_len
	packed.SamplePacking = true
	hooks, err := fault.Inject(faultName, &packed, nil)
	if err != nil {
		return nil, err
	}
	m, err := model.Open(ctx, j, 0, progress)
	if err != nil {
		return nil, err
	}
	rows := make([]data.Row, len(task.Step.Rows))
	for i, row := range task.Step.Rows {
		if int(max(slices.Max(row.IDs), slices.Max(row.Targets))) >= m.Vocabulary {
			m.Close()
			return nil, fmt.Errorf("some token is beyond the vocabulary of %d", m.Vocabulary)
		}
		rows[i] = data.Row{{IDs: row.IDs, Labels: row.IDs}}
	}
	e, err := engine.New(d, j, m, data.PlanOf(j, rows), hooks, engine.Options{})
	if err != nil {
		m.Close()
		return nil, err
	}
	r := &reference{Engine: e}
	for i, b := range e.Split(rows, 0) {
		own := task.Step.Rows[i*j.MicroBatchSize:][:len(b.Rows)]
		layOut(b, own)
		hooks.Batch(b)
		r.batches = append(r.batches, microBatch{b, own})
	}
	if err := e.DryRun(func() {
		if r.rehearse(e.InFP32()); faultName == "" {
			r.rehearse(e)
		}
	}); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

// rehearse launches what step does, and reads nothing.
func (r *reference) rehearse(e *engine.Engine) {
	for _, b := range r.batches {
		pass := e.Forward(b.Batch, engine.Mode{Backward: true})
		pass.Backward(nil)()
		pass.Release()
	}
}

func (r *reference) close() {
	r.Close()
	r.Model.Close()
}

func jobOf(task Task) *job.Job {
	const tokensAtOnce = 2048
	j := &job.Job{
		Model: &job.Model{Source: task.Dir}, MaxSteps: new(1), Optimizer: "sgd", Attention: "eager", GradientCheckpointing: true,
		Precision: "fp32", WeightsPrecision: "fp32", SequenceLen: max(2, task.Step.LastPosition+1),
		// With 1, a pass would overwrite the gradients of the one before.
		GradientAccumulationSteps: 2,
	}
	if p := task.Step.Precision; p == "bf16" || p == "fp16" {
		j.Precision = p
	}
	if lora := task.Step.LoRA; lora != nil {
		j.LoRA = &job.LoRA{R: lora.R, Alpha: lora.Alpha, TargetModules: lora.TargetModules, ModulesToSave: lora.ModulesToSave, Adapter: task.Dir}
	}
	longest := 0
	for _, row := range task.Step.Rows {
		longest = max(longest, len(row.IDs))
	}
	j.SequenceLen, j.MicroBatchSize = max(j.SequenceLen, longest), max(1, min(len(task.Step.Rows), tokensAtOnce/longest))
	return j
}

// layOut gives a batch the script's own positions, packs, targets and weights.
func layOut(b *batch.Batch, rows []record.ReplayRow) {
	b.Targets[0] = nil
	for r, row := range rows {
		for column, label := range row.Targets {
			offset := r*b.Length + column
			b.Tokens[0][offset].Position, b.Tokens[0][offset].Sample = row.Positions[column], row.Samples[column]+1
			if label >= 0 {
				b.Targets[0] = append(b.Targets[0], batch.Target{Label: label, Offset: offset, Weight: row.Weights[column]})
			}
		}
	}
}

// exact takes the step in fp32.
func (r *reference) exact() sketch.Step {
	r.Load(r.Model.Initial)
	return r.step(r.InFP32())
}

// rounded takes it again in the script's precision. It must come before any twin, which leaves its own weights.
func (r *reference) rounded() sketch.Step {
	r.Clear()
	return r.step(r.Engine)
}

// twin takes it from nudged weights, in the script's precision or in fp32.
func (r *reference) twin(precision string, seed int) sketch.Step {
	r.Load(func(w *model.Weight) tensor.Tensor {
		return noise.Nudged(r.Model.Initial(w), noise.Rounding(precision), seed, w.Name)
	})
	if precision == "fp32" {
		return r.step(r.InFP32())
	}
	return r.step(r.Engine)
}

func (r *reference) step(e *engine.Engine) sketch.Step {
	var logProbs []float32
	activations := make([][]float32, len(e.Model.Layers))
	for _, b := range r.batches {
		pass := e.Forward(b.Batch, engine.Mode{Backward: true})
		for layer := range activations {
			activations[layer] = b.appendTokens(activations[layer], pass.Activations(layer+1).Floats(), e.Model.Hidden)
		}
		logProbs = append(logProbs, pass.Backward(nil)()[0]...)
		pass.Release()
	}
	step := sketch.Step{}
	step.Set(job.LogProbability, "tokens", logProbs)
	for layer, values := range activations {
		step.Set(job.Activation, fmt.Sprint("layer ", layer), sketch.Fold(values))
	}
	for _, w := range e.Trained() {
		step.Set(job.Gradient, w.Name, sketch.Fold(e.Gradient(w).Floats()))
	}
	return step
}

// appendTokens leaves the padding out, and scales each token's activations to a norm of 1, as the observer does.
func (b microBatch) appendTokens(all, activations []float32, width int) []float32 {
	for r, row := range b.rows {
		for token := range slices.Chunk(activations[r*b.Length*width:][:len(row.IDs)*width], width) {
			norm := float32(max(tensor.Norm(token), 1e-12))
			for _, value := range token {
				all = append(all, value/norm)
			}
		}
	}
	return all
}
