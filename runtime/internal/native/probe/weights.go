package probe

import (
	"bytes"
	"path/filepath"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/job"
)

// frozen compares every tensor with its initial value: on the device, and in an exported adapter.
func (s Subject) frozen() job.ProbeResult {
	moved, frozen := 0, 0
	for _, w := range s.Model.Weights {
		switch changed := s.Changed(w); {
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
	if s.Job.Export == "adapter" {
		if saved := s.adapter(); !saved.Passed {
			return saved
		}
	}
	return passed("%d of %d trainable tensors moved, and none of %d frozen ones", moved, len(s.Model.Weights)-frozen, frozen)
}

// adapter reads the exported adapter back.
func (s Subject) adapter() job.ProbeResult {
	file, err := tensor.Open(filepath.Join(s.ExportDir, model.AdapterFile))
	if err != nil {
		return failed("%v", err)
	}
	defer file.Close()
	for _, w := range s.Model.Weights {
		if !w.Trainable {
			continue
		}
		initial := w.Split(w.Shape.DType, s.Model.Initial)
		for name, live := range w.Split(w.Shape.DType, s.Value) {
			saved, err := file.Get(model.AdapterPrefix+name, live.Shape.Dimensions)
			switch {
			case err != nil:
				return failed("%v", err)
			case bytes.Equal(saved.Data, live.Fetch()):
			case bytes.Equal(saved.Data, initial[name].Fetch()):
				return failed("%s moved in training, but the exported adapter holds its initial value", name)
			default:
				return failed("the exported %s is not the live one", name)
			}
		}
	}
	return passed("the adapter's %d tensors equal the live ones", len(file.Names()))
}

// export loads the export as a user would, and compares each prediction with the live model's.
func (s Subject) export() job.ProbeResult {
	switch s.Job.Export {
	case "":
		return failed("the run exports nothing")
	case "adapter":
		return s.adapter()
	}
	reload := *s.Job
	reload.Model = &job.Model{Source: s.ExportDir}
	reload.LoRA, reload.Parallel, reload.ResumeFrom, reload.Precision, reload.MaxSteps = nil, nil, "", "fp32", new(0)
	if s.Job.DPO != nil {
		reload.DPO = &job.DPO{}
	}
	if s.Job.LoRA != nil {
		reload.WeightsPrecision = "fp32" // as it was merged
	}
	if reload.Dataset != nil {
		reload.EvalDataset, reload.ValSetSize = reload.Dataset, 0 // a job needs something to do
	}
	reloaded, done, err := s.Load(&reload)
	if err != nil {
		return failed("the export does not load: %v", err)
	}
	defer done()
	rows := editSamples(s.rows(), unedited)
	live, loaded := lossesOf(s.InFP32(), rows), lossesOf(reloaded, rows)
	at, gap := live.widestGap(loaded, everySite)
	switch {
	case reloaded.Err() != nil:
		return failed("the export does not run: %v", reloaded.Err())
	case !(gap <= rounding):
		return failed("at position %d of sample %d the live model's loss is %.6g, but the reloaded export's is %.6g", at.Position, at.Sample, live[at], loaded[at])
	}
	return passed("the reloaded export gives the live model's loss, within %.1g, at all of %d positions", gap, len(live))
}
