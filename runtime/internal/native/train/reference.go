package train

import (
	"context"
	"errors"
	"fmt"

	"github.com/trainspec/trainspec/runtime/internal/native/engine"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/objective"
	"github.com/trainspec/trainspec/runtime/job"
)

// checkPairs keeps a job that no spec has validated from taking pairs for packs, or rows for pairs.
func checkPairs(j *job.Job) error {
	for _, dataset := range []*job.Dataset{j.Dataset, j.EvalDataset} {
		if dataset != nil && (dataset.Format == "preference") != (j.DPO != nil) {
			return errors.New(`a dpo block and format = "preference" go together`)
		}
	}
	if j.DPO != nil && j.SamplePacking {
		return errors.New("dpo cannot honour sample_packing")
	}
	return nil
}

// loadAfterReference has the reference policy score every pair that the run will see, and leaves the initial model loaded.
func (t *trainer) loadAfterReference(ctx context.Context, dpo *objective.DPO) error {
	if t.Model.HasDropout() {
		t.note("dpo trains without dropout, as TRL does")
	}
	if dpo.Reference == nil {
		t.Load(t.hooks.ReferenceWeights(t.Model))
		t.scoreReference(t.Engine, dpo)
		if t.hooks.Acted() {
			t.Load(t.Model.Initial)
		}
		return t.Err()
	}

	other := *t.job
	other.Model, other.LoRA, other.MaxSteps = dpo.Reference, nil, new(0)
	m, err := model.Open(ctx, &other, t.Model.Vocabulary, t.progress)
	if err != nil {
		return fmt.Errorf("the reference: %w", err)
	}
	defer m.Close()
	if m.Vocabulary != t.Model.Vocabulary {
		return fmt.Errorf("the reference has %d tokens in its vocabulary, and the model %d", m.Vocabulary, t.Model.Vocabulary)
	}
	e, err := engine.New(t.Device, &other, m, t.plan, t.hooks, engine.Options{ScoresOnly: true})
	if err != nil {
		return err
	}
	e.Load(m.Initial)
	t.scoreReference(e, dpo)
	e.Close()
	t.Load(t.Model.Initial)
	return e.Err()
}

// scoreReference batches the first epoch as training will, so that an unchanged model's rewards are 0 in any precision.
func (t *trainer) scoreReference(e *engine.Engine, dpo *objective.DPO) {
	steps := min(t.plan.TotalSteps(), t.plan.StepsPerEpoch())
	for step := range steps {
		t.progress(job.Event{Phase: job.Evaluating, Detail: "the reference", Done: int64(step), Total: int64(steps)})
		dpo.ScoreReference(e, t.plan.Step(step))
	}
	dpo.ScoreReference(e, t.plan.Eval)
	dpo.ScoreReference(e, e.FirstOf(t.plan.Train)) // for the probes
}
