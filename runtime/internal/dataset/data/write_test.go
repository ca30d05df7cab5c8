package data

import (
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

func TestWrittenRowsGiveTheSameSamples(t *testing.T) {
	for format, d := range map[string]job.Dataset{
		"chat":   {Format: "chat", Source: absolute(t, "../files/testdata/rows.parquet"), Split: "train[1:]"},
		"tokens": {Format: "synthetic", NumRows: 3},
	} {
		var lines strings.Builder
		if err := WriteRows(t.Context(), &lines, newJob(d), &d, 259, nil); err != nil {
			t.Fatal(err)
		}
		written := fileDataset(t, "rows.jsonl", lines.String())
		written.Format = format
		equal(t, mustPrepare(t, newJob(written)).Train, mustPrepare(t, newJob(d)).Train)
	}
}
