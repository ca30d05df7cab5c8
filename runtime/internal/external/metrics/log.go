package metrics

import (
	"fmt"
	"maps"
	"math"
	"slices"
)

// The results that a trainer can log, by their names in the language.
const (
	Loss             = "loss"
	GradNorm         = "grad_norm"
	LearningRate     = "learning_rate"
	EvalLoss         = "eval_loss"
	SupervisedTokens = "supervised_tokens"
	step             = "step"
)

// standardTags are in order of preference. "train_loss" is not one: the Trainer logs its closing mean under it.
var standardTags = map[string][]string{
	Loss:             {"loss", "train/loss"},
	GradNorm:         {"grad_norm", "train/grad_norm"},
	LearningRate:     {"learning_rate", "train/learning_rate", "lr", "train/lr"},
	EvalLoss:         {"eval_loss", "eval/loss"},
	SupervisedTokens: {"supervised_tokens", "train/supervised_tokens"},
	step:             {"step", "global_step"},
}

// Series is the values of one tag, in the order in which they were logged.
type Series struct {
	Values []float64
	// Steps has the step of each value. It is nil unless every value has one.
	Steps []int
}

// Log is what a trainer has logged. Where two sources give the same name, it has the first's.
type Log struct {
	Tags    map[string]Series
	Results map[string]Series
	// Notes tell of sources that gave nothing, and of records that were left out.
	Notes []string
}

// tagsFor lists the tags that may stand for a result in this source.
func (s source) tagsFor(result string) []string {
	if tag, ok := s.keys[result]; ok {
		return []string{tag}
	}
	renamed := slices.Collect(maps.Values(s.keys))
	return slices.DeleteFunc(slices.Clone(standardTags[result]), func(tag string) bool { return slices.Contains(renamed, tag) })
}

// add takes a source's points. Text is passed over, save where a result should be.
func (l *Log) add(s source, points []point) error {
	byTag := map[string][]point{}
	for _, p := range resolveNulls(points, s.tagsFor(Loss)) {
		byTag[p.tag] = append(byTag[p.tag], p)
	}
	for _, result := range slices.Sorted(maps.Keys(standardTags)) {
		tags := s.tagsFor(result)
		found := slices.IndexFunc(tags, func(tag string) bool { return byTag[tag] != nil })
		if _, known := l.Results[result]; known || found < 0 {
			continue
		}
		series, err := newSeries(byTag[tags[found]])
		if err != nil {
			return err
		}
		l.Results[result] = series
	}
	tags := map[string]Series{}
	for tag, points := range byTag {
		if series, err := newSeries(points); err == nil {
			tags[tag] = series
		}
	}
	if len(tags) == 0 {
		l.Notes = append(l.Notes, "no metric was found in "+s.path)
	}
	maps.Copy(tags, l.Tags)
	l.Tags = tags
	return nil
}

// resolveNulls takes a null as no value, save for a step's only loss: that is how strict writers put NaN.
func resolveNulls(points []point, lossTags []string) (resolved []point) {
	hasLoss := map[int]bool{}
	for _, p := range points {
		if p.text != null && p.step != noStep && slices.Contains(lossTags, p.tag) {
			hasLoss[p.step] = true
		}
	}
	for _, p := range points {
		if p.text != null {
			resolved = append(resolved, p)
		} else if slices.Contains(lossTags, p.tag) && !hasLoss[p.step] {
			resolved = append(resolved, point{tag: p.tag, step: p.step, value: math.NaN()})
		}
	}
	return resolved
}

// newSeries counts a value once if it recurs at the same step, as it does when every rank logs.
func newSeries(points []point) (Series, error) {
	type entry struct {
		step int
		bits uint64
	}
	var series Series
	seen := map[entry]bool{}
	for _, p := range points {
		if p.text != "" {
			return Series{}, fmt.Errorf("%s is %q, which is not a number", p.tag, p.text)
		}
		if e := (entry{p.step, math.Float64bits(p.value)}); p.step == noStep || !seen[e] {
			seen[e] = true
			series.Values, series.Steps = append(series.Values, p.value), append(series.Steps, p.step)
		}
	}
	if slices.Contains(series.Steps, noStep) {
		series.Steps = nil
	}
	return series, nil
}
