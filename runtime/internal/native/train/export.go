package train

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/trainspec/trainspec/runtime/internal/native/checkpoint"
	"github.com/trainspec/trainspec/runtime/job"
)

// export writes what the job asks for, if anything, with its tokenizer.
func (t *trainer) export() error {
	if t.job.Export == "" {
		return nil
	}
	t.progress(job.Event{Phase: job.Saving, Detail: "export"})
	t.result.ExportDir = filepath.Join(t.job.OutputDir, "export")
	values := t.hooks.Exported(t.Model, t.Value)
	return checkpoint.Publish(t.result.ExportDir, func(draft string) (err error) {
		switch adapted := t.job.LoRA != nil; {
		case t.job.Export == "adapter" && adapted:
			err = t.Model.ExportAdapter(draft, t.result.ExportDir, values)
		case t.job.Export == "merged" && adapted, t.job.Export == "model" && !adapted:
			err = t.Model.Export(draft, values)
		default:
			return fmt.Errorf(`export = %q does not fit this run: "adapter" and "merged" go with lora, and "model" without it`, t.job.Export)
		}
		if t.tokenizer != nil {
			err = errors.Join(err, t.tokenizer.Save(draft))
		}
		return errors.Join(err, t.Err())
	})
}
