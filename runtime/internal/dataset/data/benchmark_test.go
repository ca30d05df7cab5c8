package data

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/trainspec/trainspec/runtime/job"
)

// BenchmarkPrepare reads, tokenises, checks and packs rows a little longer than Alpaca's.
func BenchmarkPrepare(b *testing.B) {
	for _, name := range []string{"100000", "1000000", "1000000.gz", "1000000.zst"} {
		b.Run(name, func(b *testing.B) {
			rows, _ := strconv.Atoi(strings.TrimSuffix(name, filepath.Ext(name)))
			j := newJob(job.Dataset{Source: writeAlpacaRows(b, rows, filepath.Ext(name)), Format: "alpaca", AppendEOS: true})
			tok := loadTokenizer(b, chatModel)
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

func writeAlpacaRows(b *testing.B, rows int, compression string) string {
	words := strings.Fields(testFile(b, "../../tokenizer/testdata/training.txt"))
	rng := random("benchmark")
	sentence := func(length int) string {
		var text strings.Builder
		for range length {
			text.WriteString(words[rng.IntN(len(words))] + " ")
		}
		return fmt.Sprint(text.String(), rng.Int32())
	}
	file, err := os.Create(filepath.Join(b.TempDir(), "rows.jsonl"+compression))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	var packer io.WriteCloser = file
	switch compression {
	case ".gz":
		packer = gzip.NewWriter(file)
	case ".zst":
		packer, err = zstd.NewWriter(file)
	}
	w := bufio.NewWriter(packer)
	for range rows {
		err = errors.Join(err, json.NewEncoder(w).Encode(map[string]string{"instruction": sentence(10), "output": sentence(45)}))
	}
	if err := errors.Join(err, w.Flush(), packer.Close()); err != nil {
		b.Fatal(err)
	}
	return file.Name()
}
