package data

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

// BenchmarkPrepare reads, tokenises, checks and packs rows a little longer than Alpaca's.
func BenchmarkPrepare(b *testing.B) {
	for _, rows := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			j, tok := newJob(job.Dataset{Source: writeAlpacaRows(b, rows), Format: "alpaca", AppendEOS: true}), loadTokenizer(b, chatModel)
			j.SamplePacking, j.Shuffle = true, true
			for b.Loop() {
				p, err := prepareWith(b, j, tok)
				if err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(float64(p.Summary.Tokens), "tokens")
			}
		})
	}
}

func writeAlpacaRows(b *testing.B, rows int) string {
	words := strings.Fields(testFile(b, "../../tokenizer/testdata/training.txt"))
	rng := random("benchmark")
	sentence := func(length int) string {
		var text strings.Builder
		for range length {
			text.WriteString(words[rng.IntN(len(words))] + " ")
		}
		return fmt.Sprint(text.String(), rng.Int32())
	}
	file, err := os.Create(filepath.Join(b.TempDir(), "rows.jsonl"))
	if err != nil {
		b.Fatal(err)
	}
	w := bufio.NewWriter(file)
	for range rows {
		err = errors.Join(err, json.NewEncoder(w).Encode(fields{"instruction": sentence(10), "output": sentence(45)}))
	}
	if err := errors.Join(err, w.Flush(), file.Close()); err != nil {
		b.Fatal(err)
	}
	return file.Name()
}
