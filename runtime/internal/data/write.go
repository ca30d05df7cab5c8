package data

import (
	"cmp"
	"context"
	"encoding/json"
	"io"

	"github.com/trainspec/trainspec/runtime/job"
)

// WriteRows writes the rows that spec's split selects, untokenised, as JSON Lines. Unless spec
// concatenates them, line i holds the row whose Sample.Index is i. Only synthetic rows depend on vocabSize.
func WriteRows(ctx context.Context, w io.Writer, j *job.Job, spec *job.Dataset, vocabSize int, progress func(job.Event)) error {
	src, err := loader{job: j, vocabSize: vocabSize, progress: progress}.open(ctx, spec)
	if err != nil {
		return err
	}
	lines := json.NewEncoder(w)
	lines.SetEscapeHTML(false)
	for r, err := range selectRows(ctx, src, cmp.Or(spec.Split, trainSplit)) {
		if err != nil {
			return err
		}
		row, err := r.decode()
		if err == nil {
			err = lines.Encode(row)
		}
		if err != nil {
			return r.wrap(err)
		}
	}
	return nil
}
