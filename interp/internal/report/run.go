package report

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/job"
)

// Run holds a run's results under the names that expressions read them by.
type Run struct {
	Loss                []Float              `json:"loss"`
	GradNorm            []Float              `json:"grad_norm"`
	LearningRate        []Float              `json:"learning_rate"`
	SupervisedTokens    []Float              `json:"supervised_tokens"`
	RewardMargin        []Float              `json:"reward_margin,omitempty"`
	RewardAccuracy      []Float              `json:"reward_accuracy,omitempty"`
	ChosenReward        []Float              `json:"chosen_reward,omitempty"`
	RejectedReward      []Float              `json:"rejected_reward,omitempty"`
	BalancingLoss       []Float              `json:"balancing_loss,omitempty"`
	EvalLoss            []Float              `json:"eval_loss"`
	EvalSteps           []int                `json:"eval_steps"`
	TrainLoss           Float                `json:"train_loss"`
	Steps               int                  `json:"steps"`
	TokensPerSecond     Float                `json:"tokens_per_second"`
	PeakMemoryBytes     int64                `json:"peak_memory_bytes"`
	StateBytesPerRank   int64                `json:"state_bytes_per_rank"`
	TrainableParameters int64                `json:"trainable_parameters"`
	Precision           string               `json:"precision"`
	OutputDir           string               `json:"output_dir"`
	ExportDir           string               `json:"export_dir"`
	Checkpoints         map[int]string       `json:"checkpoints"`
	Metric              map[string][]Float   `json:"metric"`
	Data                job.DataSummary      `json:"data"`
	Objective           job.ObjectiveSummary `json:"objective,omitzero"`

	Notes []string `json:"notes"`
	// Probes holds what each probe found.
	Probes map[string]string `json:"probes,omitempty"`
	// LossSteps is the step of each loss, where an external trainer did not log every step.
	LossSteps []int `json:"loss_steps,omitempty"`
	// MetricSteps does the same for each tag.
	MetricSteps map[string][]int `json:"metric_steps,omitempty"`
	// ResultSteps does the same for grad_norm, learning_rate and supervised_tokens, where theirs are not the loss's.
	ResultSteps map[string][]int `json:"result_steps,omitempty"`
	// Unmeasured names the results that an external trainer did not give. The JSON leaves them out.
	Unmeasured []string `json:"unmeasured,omitempty"`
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
		RewardMargin:        floats(result.Curves[job.RewardMargin]),
		RewardAccuracy:      floats(result.Curves[job.RewardAccuracy]),
		ChosenReward:        floats(result.Curves[job.ChosenReward]),
		RejectedReward:      floats(result.Curves[job.RejectedReward]),
		BalancingLoss:       floats(result.Curves[job.BalancingLoss]),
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
		Metric:              map[string][]Float{},
		Data:                result.Data,
		Objective:           result.Objective,
		Notes:               append([]string{}, result.Notes...),
		Probes:              map[string]string{},
		LossSteps:           result.LossSteps,
		MetricSteps:         maps.Clone(result.MetricSteps),
		ResultSteps:         maps.Clone(result.ResultSteps),
		Unmeasured:          slices.Clone(result.Unmeasured),
	}
	if len(result.LossSteps) > 0 {
		run.Steps = slices.Max(result.LossSteps)
	}
	run.Steps = max(run.Steps, result.LastStep)
	maps.Copy(run.Checkpoints, result.Checkpoints)
	for tag, values := range result.Metrics {
		run.Metric[tag] = floats(values)
	}
	for kind, probe := range result.Probes {
		run.Probes[kind] = probe.Finding
	}
	return run
}

// Only is a copy for expressions to read, in which the lists that are not wanted are empty.
func (r *Run) Only(wanted func(result ...string) bool) *Run {
	brief := *r
	brief.Metric, brief.LossSteps, brief.MetricSteps, brief.ResultSteps = maps.Clone(r.Metric), nil, nil, nil
	for name, curve := range map[string]*[]Float{
		"loss": &brief.Loss, "grad_norm": &brief.GradNorm, "learning_rate": &brief.LearningRate, "supervised_tokens": &brief.SupervisedTokens,
	} {
		if !wanted(name) {
			*curve = []Float{}
		}
	}
	for tag := range brief.Metric {
		if !wanted("metric", tag) {
			brief.Metric[tag] = []Float{}
		}
	}
	return &brief
}

func floats[T int | float64](values []T) []Float {
	return lists.Map(values, func(value T) Float { return Float(value) })
}

// MarshalJSON leaves out what was not measured, so that a zero is never read as a measurement.
func (r *Run) MarshalJSON() ([]byte, error) {
	type plain Run
	text, err := json.Marshal((*plain)(r))
	if err != nil || len(r.Unmeasured) == 0 {
		return text, err
	}
	var results map[string]json.RawMessage
	if err := json.Unmarshal(text, &results); err != nil {
		return nil, err
	}
	for _, name := range lists.Filter([]string{"data", "objective"}, func(name string) bool { return results[name] != nil }) {
		var figures map[string]json.RawMessage
		if err := json.Unmarshal(results[name], &figures); err != nil {
			return nil, err
		}
		maps.DeleteFunc(figures, func(figure string, _ json.RawMessage) bool { return slices.Contains(r.Unmeasured, name+"."+figure) })
		if results[name], err = json.Marshal(figures); err != nil {
			return nil, err
		}
	}
	for _, name := range r.Unmeasured {
		delete(results, name)
	}
	return json.Marshal(results)
}

func (r *Run) curves() map[string][]Float {
	return map[string][]Float{
		"loss": r.Loss, "grad_norm": r.GradNorm, "learning_rate": r.LearningRate,
		"supervised_tokens": r.SupervisedTokens, "eval_loss": r.EvalLoss,
		job.RewardMargin: r.RewardMargin, job.RewardAccuracy: r.RewardAccuracy, job.ChosenReward: r.ChosenReward,
		job.RejectedReward: r.RejectedReward, job.BalancingLoss: r.BalancingLoss,
	}
}

func (r *Run) singles() map[string]Float {
	return map[string]Float{
		"train_loss": r.TrainLoss, "steps": Float(r.Steps), "tokens_per_second": r.TokensPerSecond,
		"peak_memory_bytes": Float(r.PeakMemoryBytes), "state_bytes_per_rank": Float(r.StateBytesPerRank),
		"trainable_parameters": Float(r.TrainableParameters),
	}
}

// IsCurve reports whether a metric has a value for each step or evaluation, and not one for the run.
func IsCurve(metric string) bool {
	_, single := new(Run).singles()[metric]
	return !single
}

// IsResult reports whether a metric is one of the language's. Any other is a tag that a trainer logs.
func IsResult(metric string) bool {
	_, curve := new(Run).curves()[metric]
	return curve || !IsCurve(metric)
}

// Curve gives a metric by step. A single value stands at step 0. It is empty for what does not exist.
func (r *Run) Curve(metric string) []Point {
	if r == nil {
		return nil
	}
	if value, single := r.singles()[metric]; single {
		return []Point{{0, float64(value)}}
	}
	values, steps := r.curves()[metric], r.LossSteps
	if metric == "eval_loss" {
		steps = r.EvalSteps
	} else if own, ok := r.ResultSteps[metric]; ok {
		steps = own
	} else if !IsResult(metric) {
		values, steps = r.Metric[metric], r.MetricSteps[metric]
	}
	points := make([]Point, len(values))
	for i, value := range values {
		points[i] = Point{i + 1, float64(value)}
		if len(steps) == len(values) {
			points[i].Step = steps[i]
		}
	}
	return points
}
