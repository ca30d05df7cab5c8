package train

import (
	"bytes"
	"context"
	"path/filepath"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/model"
	"github.com/trainspec/trainspec/runtime/internal/tensor"
	"github.com/trainspec/trainspec/runtime/job"
)

// probeFrozen compares every tensor with its initial value: on the device, and in an exported adapter.
func (t *trainer) probeFrozen() job.ProbeResult {
	moved, frozen := 0, 0
	for _, w := range t.model.Weights {
		switch changed := t.changed(t.parameters[w]); {
		case changed && !w.Trainable:
			return failed("the frozen tensor %s changed", w.Name)
		case changed:
			moved++
		case !w.Trainable:
			frozen++
		}
	}
	if moved == 0 {
		return failed("no trainable tensor moved")
	}
	if t.job.Export == "adapter" {
		if saved := t.probeAdapter(); !saved.Passed {
			return saved
		}
	}
	return passed("%d of %d trainable tensors moved, and none of %d frozen ones", moved, len(t.model.Weights)-frozen, frozen)
}

// probeAdapter reads the exported adapter back.
func (t *trainer) probeAdapter() job.ProbeResult {
	file, err := tensor.Open(filepath.Join(t.result.ExportDir, model.AdapterFile))
	if err != nil {
		return failed("%v", err)
	}
	defer file.Close()
	for _, w := range t.model.Weights {
		if !w.Trainable {
			continue
		}
		saved, err := file.Get(model.AdapterPrefix+w.Name, w.Shape.Dimensions)
		switch {
		case err != nil:
			return failed("%v", err)
		case bytes.Equal(saved.Data, t.value(w).Data):
		case slices.Equal(saved.Floats(), t.model.Initial(w).Floats()):
			return failed("%s moved in training, but the exported adapter holds its initial value", w.Name)
		default:
			return failed("the exported %s is not the live one", w.Name)
		}
	}
	return passed("the adapter's %d tensors equal the live ones", len(file.Names()))
}

// probeExport loads the export as a user would, and compares each prediction with the live model's.
func (t *trainer) probeExport(ctx context.Context) job.ProbeResult {
	switch t.job.Export {
	case "":
		return failed("the run exports nothing")
	case "adapter":
		return t.probeAdapter()
	}
	reload := *t.job
	reload.Model = &job.Model{Source: t.result.ExportDir}
	reload.LoRA, reload.Parallel, reload.ResumeFrom, reload.Precision, reload.MaxSteps = nil, nil, "", "fp32", new(0)
	if t.job.LoRA != nil {
		reload.WeightsPrecision = "fp32" // as it was merged
	}
	if reload.Dataset != nil {
		reload.EvalDataset, reload.ValSetSize = reload.Dataset, 0 // a job needs something to do
	}
	reloaded, err := newTrainer(ctx, t.Device, Task{Job: &reload}, t.progress)
	if err != nil {
		return failed("the export does not load: %v", err)
	}
	defer reloaded.close()
	rows := editSamples(t.probeRows(), unedited)
	live, loaded := t.inFP32().siteLosses(rows), reloaded.siteLosses(rows)
	at, gap := live.widestGap(loaded, everySite)
	switch {
	case reloaded.Err() != nil:
		return failed("the export does not run: %v", reloaded.Err())
	case !(gap <= rounding):
		return failed("at position %d of sample %d the live model's loss is %.6g, but the reloaded export's is %.6g", at.Position, at.Sample, live[at], loaded[at])
	}
	return passed("the reloaded export gives the live model's loss, within %.1g, at all of %d positions", gap, len(live))
}
