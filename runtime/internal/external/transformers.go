package external

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/internal/native/checkpoint"
	"github.com/trainspec/trainspec/runtime/job"
)

//go:embed driver/*.py
var driver embed.FS

// request is the driver's one argument. driver/request.py is its other half.
type request struct {
	Job          *job.Job          `json:"job"`
	Device       string            `json:"device"`
	Arguments    map[string]any    `json:"arguments"`
	Attention    string            `json:"attention"`
	ModelDir     string            `json:"model_dir"`
	AdapterDir   string            `json:"adapter_dir"`
	Foreign      bool              `json:"foreign"`    // the model is the source's own, not written by the built-in trainer
	ZeroStage    int               `json:"zero_stage"` // 0 for one rank, which has nothing to share out
	BatchesFile  string            `json:"batches_file"`
	Eval         batch             `json:"eval"`
	SaveSteps    []int             `json:"save_steps"`
	Tokenization *tokenizerRequest `json:"tokenization"`
	Capture      *capture          `json:"capture"`
	Sketch       *sketch.Request   `json:"sketch"`
	ExportDir    string            `json:"export_dir"`
	MetricsFile  string            `json:"metrics_file"`
	SummaryFile  string            `json:"summary_file"`
}

// capture asks for one step's gradients, and for no step after it.
type capture struct {
	Step int    `json:"step"`
	Path string `json:"path"`
}

// summary is what the driver knows only at its end.
type summary struct {
	Precision           string   `json:"precision"`
	TrainableParameters int64    `json:"trainable_parameters"`
	TokensPerSecond     float64  `json:"tokens_per_second"`
	PeakMemoryBytes     int64    `json:"peak_memory_bytes"`
	WeightsUnmoved      bool     `json:"weights_unmoved"`
	NonfiniteWeights    string   `json:"nonfinite_weights"`
	TokenDifference     string   `json:"token_difference"`
	Notes               []string `json:"notes"`
}

// transformers launches our driver of the Trainer. gradients may be nil.
func (r *run) transformers(ctx context.Context, gradients *capture) (l launch, err error) {
	python, err := pythonWith(ctx, packagesFor(r.job, "torch", "transformers", "accelerate")...)
	if err != nil {
		return l, err
	}
	if err := checkTransformers(ctx, python); err != nil {
		return l, err
	}
	req, err := r.newRequest(ctx)
	if err != nil {
		return l, err
	}
	req.Capture, req.Sketch = gradients, r.sketch
	requestFile, err := r.writeJSON("request.json", req)
	if err := cmp.Or(err, os.CopyFS(r.inputPath(""), driver)); err != nil {
		return l, err
	}
	if r.sketch != nil {
		if err := observer.InstallPackage(r.inputPath("driver")); err != nil {
			return l, err
		}
	}
	l.Args = []string{python}
	if r.job.Layout().Data > 1 {
		options, err := r.torchrunOptions(ctx)
		if err != nil {
			return l, err
		}
		l.Args = append([]string{python, "-m", "torch.distributed.run"}, options...)
	}
	l.Args, l.Dir = append(l.Args, r.inputPath("driver/main.py"), requestFile), r.job.OutputDir
	l.Env = map[string]string{"PYTHONDONTWRITEBYTECODE": "1"}
	l.sources = []job.MetricSource{{Format: "jsonl", Path: req.MetricsFile}}
	l.complete = req.complete
	return l, nil
}

func (r *run) newRequest(ctx context.Context) (req request, err error) {
	j := r.job
	req = request{
		Job: j, Device: r.device, Attention: attentionKernels[j.Attention], SaveSteps: []int{},
		MetricsFile: filepath.Join(j.OutputDir, "metrics.jsonl"), SummaryFile: filepath.Join(j.OutputDir, "summary.json"),
	}
	if req.ModelDir, req.AdapterDir, err = r.initialWeights(ctx); err != nil {
		return req, err
	}
	if req.BatchesFile, err = r.value(ctx, batchesFile); err != nil {
		return req, err
	}
	req.Foreign, req.ZeroStage = r.inputs.Model == nil, zeroStage(j)
	plan := r.inputs.Plan
	req.Eval, req.Arguments = newBatch(plan.Eval), trainingArguments(j, plan.TotalSteps())
	for step := 1; step <= plan.TotalSteps(); step++ {
		if checkpoint.IsDue(j, step, plan.TotalSteps(), plan.StepsPerEpoch()) {
			req.SaveSteps = append(req.SaveSteps, step)
		}
	}
	if j.Export != "" {
		req.ExportDir = filepath.Join(j.OutputDir, "export")
	}
	if j.TokenizeInPython {
		req.Tokenization, err = r.newTokenizerRequest(ctx, req.ModelDir)
	}
	return req, cmp.Or(err, checkResumable(j))
}

// trainingArguments are those of transformers' TrainingArguments that follow from the job alone.
func trainingArguments(j *job.Job, totalSteps int) map[string]any {
	arguments := sharedSettings(j, totalSteps)
	arguments["per_device_train_batch_size"] = j.MicroBatchSize
	arguments["optim"] = optimizers[j.Optimizer]
	arguments["lr_scheduler_type"] = schedulers[j.LRScheduler]
	arguments["full_determinism"] = j.Deterministic
	return arguments
}

func (req request) complete(result *job.Result) error {
	text, err := os.ReadFile(req.SummaryFile)
	var s summary
	if err := cmp.Or(err, json.Unmarshal(text, &s)); err != nil {
		return fmt.Errorf("the driver left no summary: %w", err)
	}
	result.Precision, result.TrainableParameters, result.WeightsUnmoved = s.Precision, s.TrainableParameters, s.WeightsUnmoved
	result.TokensPerSecond, result.PeakMemoryBytes, result.ExportDir = s.TokensPerSecond, s.PeakMemoryBytes, req.ExportDir
	result.NonfiniteWeights = s.NonfiniteWeights
	result.TokenDifference, result.Notes = s.TokenDifference, append(result.Notes, s.Notes...)
	return nil
}
