package interp

import (
	"context"
	"errors"
	"fmt"

	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// Inspection says which run's batches to show, and how to get them.
type Inspection struct {
	Selection Selection
	// Run is the run's name. If it is empty, any run matches.
	Run     string
	Decode  func(ctx context.Context, j job.Job, progress func(job.Event)) ([]job.Batch, error)
	Console *Console
}

// Inspect shows the batches of the first run that matches. Diagnostics are about the specs or the call, and the error is Decode's.
func Inspect(ctx context.Context, plan *spec.Plan, inspection Inspection) (spec.Diagnostics, error) {
	cases, diagnostics := inspection.Selection.Of(plan)
	if diagnostics.HasErrors() {
		return diagnostics, nil
	}
	var chosen *spec.Case
	var run string
	matches := 0
	for _, c := range cases {
		for _, candidate := range c.Runs {
			if inspection.Run != "" && candidate.Name != inspection.Run {
				continue
			}
			if matches++; chosen == nil {
				chosen, run = c, candidate.Name
			}
		}
	}
	if chosen == nil {
		return callError("Nothing matched", "No selected case that is not skipped has such a run."), nil
	}
	title := fmt.Sprintf("%s, run %s", chosen.Name, run)
	if matches > 1 {
		title += fmt.Sprintf(" (the first of %d; --filter and --run choose another)", matches)
	}
	settings, refusals := chosen.Job(run, 0, nil)
	if plan.Redact(&refusals); refusals != nil {
		return refusals, nil
	}
	return nil, showBatches(ctx, plan, inspection, string(settings), title)
}

func showBatches(ctx context.Context, plan *spec.Plan, inspection Inspection, settings, title string) error {
	j, err := decodeJob(settings)
	if err != nil {
		return err
	}
	plan.Redact(&title)
	batches, err := inspection.Decode(ctx, j, func(event job.Event) { inspection.Console.Progress(title, event) })
	if err != nil {
		message := err.Error()
		plan.Redact(&message)
		return errors.New(message)
	}
	plan.Redact(&batches)
	inspection.Console.Batches(title, batches)
	return nil
}
