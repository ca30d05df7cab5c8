package data

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

func lettered(letter string, rows int, weight float64) job.Dataset {
	d := job.Dataset{Format: "text", Weight: weight}
	for i := range rows {
		d.Rows = append(d.Rows, map[string]any{"text": fmt.Sprint(letter, i)})
	}
	return d
}

func TestJoinedDatasetsKeepTheirFormatsAndCountAsOne(t *testing.T) {
	d := inline(t, "text", `[{"text": "ab"}, {"text": ""}]`)
	d.Others = []job.Dataset{inline(t, "completion", `[{"prompt": "c", "completion": "d"}, {"prompt": "a", "completion": "b"}]`)}
	p := mustPrepare(t, newJob(d))
	equal(t, markedRows(t, p.Train), []string{"a«b<|endoftext|>»", "c«d<|endoftext|>»", "a«b<|endoftext|>»"})
	equal(t, []int{p.Train[1][0].Index, p.Summary.DroppedRows, p.Summary.DuplicateRows}, []int{2, 1, 1})

	pairs := inline(t, "preference", `[{"prompt": "a", "chosen": "b", "rejected": "c"}]`)
	pairs.Others = []job.Dataset{pairs}
	equal(t, mustPrepare(t, newJob(pairs)).Train[1][1].Index, 3)
	d.Others = pairs.Others
	_, err := prepare(t, newJob(d))
	wantError(t, err, "preference pairs cannot be joined")
}

func TestMixedDatasetsKeepToTheirWeights(t *testing.T) {
	d := lettered("a", 6, 3)
	d.Others = []job.Dataset{lettered("b", 50, 1)}
	p := mustPrepare(t, newJob(d))
	var order strings.Builder
	for _, text := range texts(t, p.Train) {
		order.WriteByte(text[0])
	}
	equal(t, order.String(), "aabaaaba")
	equal(t, p.Notes, []string{"dataset[1]: took 2 of its 50 rows, to keep to the weights"})
	other := newJob(d)
	other.Seed++
	equal(t, slices.Equal(texts(t, mustPrepare(t, other).Train), texts(t, p.Train)), false)

	d.Weight = 100
	_, err := prepare(t, newJob(d))
	wantError(t, err, "leaves dataset[1] no row")
	wantError(t, WriteRows(t.Context(), &strings.Builder{}, newJob(d), &d, 0, nil), "cannot hold a mix by weight")
}

func TestLongRowsAreSplit(t *testing.T) {
	j := newJob(inline(t, "text", `[{"text": "abcdefg"}, {"text": "h"}]`))
	j.SequenceLen, j.Dataset.LongRows = 3, "split"
	p := mustPrepare(t, j)
	equal(t, markedRows(t, p.Train), []string{"a«bc»", "d«ef»", "g«<|endoftext|>»", "h«<|endoftext|>»"})
	equal(t, p.Notes, nil)
}
