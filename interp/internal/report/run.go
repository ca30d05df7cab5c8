package report

import (
	"maps"
	"math"

	"github.com/trainspec/trainspec/runtime/job"
)

// Run holds a run's results under the names that expressions read them by.
type Run struct {
	Loss                []Float         `json:"loss"`
	GradNorm            []Float         `json:"grad_norm"`
	LearningRate        []Float         `json:"learning_rate"`
	SupervisedTokens    []Float         `json:"supervised_tokens"`
	EvalLoss            []Float         `json:"eval_loss"`
	EvalSteps           []int           `json:"eval_steps"`
	TrainLoss           Float           `json:"train_loss"`
	Steps               int             `json:"steps"`
	TokensPerSecond     Float           `json:"tokens_per_second"`
	PeakMemoryBytes     int64           `json:"peak_memory_bytes"`
	StateBytesPerRank   int64           `json:"state_bytes_per_rank"`
	TrainableParameters int64           `json:"trainable_parameters"`
	Precision           string          `json:"precision"`
	OutputDir           string          `json:"output_dir"`
	ExportDir           string          `json:"export_dir"`
	Checkpoints         map[int]string  `json:"checkpoints"`
	Data                job.DataSummary `json:"data"`
	Notes               []string        `json:"notes"`
}

// NewRun names a result's values. Lists that are absent become empty.
func NewRun(result *job.Result) *Run {
	total := 0.0
	for _, loss := range result.Loss {
		total += loss
	}
	run := &Run{
		Loss:                floats(result.Loss),
		GradNorm:            floats(result.GradNorm),
		LearningRate:        floats(result.LearningRate),
		SupervisedTokens:    floats(result.SupervisedTokens),
		EvalLoss:            floats(result.EvalLoss),
		EvalSteps:           append([]int{}, result.EvalSteps...),
		TrainLoss:           Float(total / float64(len(result.Loss))),
		Steps:               len(result.Loss),
		TokensPerSecond:     Float(result.TokensPerSecond),
		PeakMemoryBytes:     result.PeakMemoryBytes,
		StateBytesPerRank:   result.StateBytesPerRank,
		TrainableParameters: result.TrainableParameters,
		Precision:           result.Precision,
		OutputDir:           result.OutputDir,
		ExportDir:           result.ExportDir,
		Checkpoints:         map[int]string{},
		Data:                result.Data,
		Notes:               append([]string{}, result.Notes...),
	}
	maps.Copy(run.Checkpoints, result.Checkpoints)
	return run
}

func floats[T int | float64](values []T) []Float {
	converted := make([]Float, len(values))
	for i, value := range values {
		converted[i] = Float(value)
	}
	return converted
}

// Point is a metric's value after a step.
type Point struct {
	Step  int
	Value float64
}

// Finite reports whether the value is neither NaN nor infinite.
func (p Point) Finite() bool { return !math.IsNaN(p.Value) && !math.IsInf(p.Value, 0) }

// Curve gives a metric by step. It is empty for a metric, or a run, that does not exist.
func (r *Run) Curve(metric string) []Point {
	if r == nil {
		return nil
	}
	if metric == "train_loss" && r.Steps > 0 {
		return []Point{{r.Steps, float64(r.TrainLoss)}}
	}
	values := map[string][]Float{
		"loss": r.Loss, "grad_norm": r.GradNorm, "learning_rate": r.LearningRate,
		"supervised_tokens": r.SupervisedTokens, "eval_loss": r.EvalLoss,
	}[metric]
	points := make([]Point, len(values))
	for i, value := range values {
		points[i] = Point{i + 1, float64(value)}
		if metric == "eval_loss" && i < len(r.EvalSteps) {
			points[i].Step = r.EvalSteps[i]
		}
	}
	return points
}
