package data

import (
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

const hello = `"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]`

func TestRowsForOtherTasksAreRefusedByName(t *testing.T) {
	for _, c := range []struct{ format, row, column string }{
		{"chat", hello + `, "images": ["goat.png"]`, "images"},
		{"chat", hello + `, "label": false`, "label"},
		{"chat", hello + `, "rejected": {"from": "gpt", "value": "c"}`, "rejected"},
		{"alpaca", `"instruction": "a", "output": "b", "kto_tag": "True"`, "kto_tag"},
		{"completion", `"prompt": "a", "completion": "b", "label": 0`, "label"},
		{"text", `"text": "ab", "Audio": {"path": "a.wav"}`, "audio"},
	} {
		d := inline(t, c.format, "[{"+c.row+"}]")
		_, err := prepare(t, newJob(d))
		wantError(t, err, `row 1: the column "`+c.column+`"`)
		d.IgnoreColumns = []string{c.column}
		equal(t, mustPrepare(t, newJob(d)).Notes, nil)
	}
}

func TestUnreadColumnsAreNamedOnce(t *testing.T) {
	d := inline(t, "text", `[{"text": "ab", "label": 1, "images": [], "url": null}, {"text": "cd", "label": 0, "id": "x"}]`)
	equal(t, mustPrepare(t, newJob(d)).Notes, []string{`dataset: did not read the columns ["label" "id"]; if that is right, list them in ignore_columns`})
}

func TestColumnsMap(t *testing.T) {
	d := inline(t, "completion", `[{"Question": "2+2?", "answer": " 4", "prompt": "other"}]`)
	d.Columns = map[string]string{"prompt": "question", "completion": "answer"}
	p := mustPrepare(t, newJob(d))
	equal(t, markedRows(t, p.Train), []string{"2+2?« 4<|endoftext|>»"})
	equal(t, strings.Contains(p.Notes[0], `did not read the columns ["prompt"]`), true)
	var lines strings.Builder
	equal(t, WriteRows(t.Context(), &lines, newJob(d), &d, 0, nil), nil)
	equal(t, lines.String(), `{"completion":" 4","prompt":"2+2?"}`+"\n")

	d.ChatTemplate = "tokenizer"
	equal(t, markedRows(t, mustPrepare(t, newJob(d)).Train), []string{"<|im_start|>user\n2+2?<|im_end|>\n<|im_start|>assistant\n« 4<|im_end|>\n»"})

	for want, columns := range map[string]map[string]string{
		`columns takes completion from "answr", which the row lacks`:    {"completion": "answr"},
		`columns takes system from "sys", but no row has that column`:   {"completion": "answer", "system": "sys"},
		`columns gives the field "output", which the completion format`: {"completion": "answer", "output": "question"},
	} {
		d.Columns = columns
		_, err := prepare(t, newJob(d))
		wantError(t, err, want)
	}
}

func TestMasksOfTokenRows(t *testing.T) {
	d := inline(t, "tokens", `[{"input_ids": [97, 98, 99, 100, 101], "completion_mask": [0, 0, 1, 1, 1], "assistant_masks": [true, true, true, false, true]}]`)
	equal(t, markedRows(t, mustPrepare(t, newJob(d)).Train), []string{"ab«c»d«e»"})
	_, err := prepare(t, newJob(inline(t, "tokens", `[{"input_ids": [1, 2], "completion_mask": [1]}]`)))
	wantError(t, err, "completion_mask has 1 values, but input_ids has 2")
}

func TestAlpacaWithSystemAndHistory(t *testing.T) {
	d := inline(t, "alpaca", `[{"system": "S", "history": [["a", "b"]], "instruction": "c", "output": "d"}]`)
	equal(t, markedRows(t, mustPrepare(t, newJob(d)).Train),
		[]string{"S\n\n### Instruction:\na\n\n### Response:\n«b<|endoftext|>»\n\n### Instruction:\nc\n\n### Response:\n«d<|endoftext|>»"})
}

func TestCompletionsAndPairsEqualTRLs(t *testing.T) {
	tok := loadTokenizer(t, chatModel)
	for _, c := range references[struct {
		Row     map[string]any
		Samples []Sample
	}](t, "completions.json") {
		d := job.Dataset{Format: "completion", AppendEOS: true, Rows: []map[string]any{c.Row}}
		if len(c.Samples) == 2 {
			d.Format, c.Samples[1].Index = "preference", 1
		}
		p, err := prepareWith(t, newJob(d), tok)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, p.Train, []Row{c.Samples})
		equal(t, p.Summary.UnsupervisedEOSRows, 0)
	}
}
