package data

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

const (
	alpacaRow = `[{"instruction": "Name a river.", "output": "The Tana."}]`
	chatRow   = `[{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"},
		{"role": "user", "content": "Well?"}, {"role": "assistant", "content": "No"}]}]`
)

// offences lists unsupervised, unsupervised EOS, supervised prompt, doubled BOS, duplicate and overlapping rows.
func offences(s job.DataSummary) [6]int {
	return [6]int{s.UnsupervisedRows, s.UnsupervisedEOSRows, s.SupervisedPromptRows, s.DoubledBOSRows, s.DuplicateRows, s.EvalOverlapRows}
}

func maskID(id int32) func(Sample, bool) Sample {
	return func(s Sample, _ bool) Sample {
		for i := range s.Labels {
			if s.Labels[i] == id {
				s.Labels[i] = Ignore
			}
		}
		return s
	}
}

func maskIfTruncated(s Sample, truncated bool) Sample {
	if truncated {
		s.Labels = slices.Repeat([]int32{Ignore}, len(s.IDs))
	}
	return s
}

func spillOnward(s Sample, _ bool) Sample {
	first := slices.IndexFunc(s.Labels, func(label int32) bool { return label != Ignore })
	copy(s.Labels[first:], s.IDs[first:])
	return s
}

func TestChecks(t *testing.T) {
	truncateTo := func(n int) func(*job.Job) {
		return func(j *job.Job) { j.SequenceLen, j.Dataset.LongRows = n, "truncate" }
	}
	for _, c := range []struct {
		name, tokenizer, format, rows string
		change                        func(*job.Job)
		relabel                       func(Sample, bool) Sample
		want                          [6]int
		note                          string // "" wants none
	}{
		{name: "sound alpaca", tokenizer: "mistral", format: "alpaca", rows: alpacaRow},
		{name: "sound chat", tokenizer: chatModel, format: "chat", rows: chatRow},
		{name: "sound tokens", format: "tokens", rows: `[{"input_ids": [1, 2]}]`},
		{name: "Qwen's mask", format: "chat", rows: chatRow, change: func(j *job.Job) { j.Dataset.ChatTemplate = "qwen" }},
		{name: "train_on_inputs", format: "chat", rows: chatRow, change: func(j *job.Job) { j.TrainOnInputs = true }},
		{name: "text without EOS", format: "text", rows: `[{"text": "ab"}]`, change: func(j *job.Job) { j.Dataset.AppendEOS = false }, want: [6]int{1: 1}},
		{name: "EOS masked", format: "alpaca", rows: alpacaRow, relabel: maskID(bytesEOS), want: [6]int{1: 1},
			note: `dataset: found the end token masked or missing in 1 row; see the inline data, row 1: "…`},
		{name: "end of turn masked", format: "chat", rows: chatRow, relabel: maskID(258), want: [6]int{1: 1}, note: "Hello<|im_end|>"},
		{name: "EOS masked in the file", format: "tokens", rows: `[{"input_ids": [97, 98, 256], "labels": [97, 98, -100]}]`,
			want: [6]int{1: 1}, note: `"ab<|endoftext|>"`},
		{name: "EOS cut off", format: "text", rows: `[{"text": "abcd"}]`, change: truncateTo(4), want: [6]int{1: 1}, note: "truncated 1 row"},
		{name: "answer cut off", format: "alpaca", rows: alpacaRow, change: truncateTo(8), want: [6]int{1, 1},
			note: `found no supervised token in 1 row; see the inline data, row 1: "Below is"`},
		{name: "truncation masks all", format: "text", rows: `[{"text": "a"}, {"text": "abcd"}]`, change: truncateTo(4), relabel: maskIfTruncated,
			want: [6]int{1, 1}, note: "no supervised token in 1 row; see the inline data, row 2"},
		{name: "mask spills", format: "chat", rows: chatRow, relabel: spillOnward, want: [6]int{2: 1}, note: "found prompt text supervised in 1 row"},
		{name: "doubled BOS", tokenizer: "mistral", format: "text", rows: `[{"text": "<s>the"}, {"text": "the"}]`, want: [6]int{3: 1}, note: `"<s><s>the</s>"`},
		{name: "duplicates", format: "text", rows: `[{"text": "a"}, {"text": "b"}, {"text": "a"}, {"text": "a"}]`, want: [6]int{4: 2},
			note: "found 2 rows with the same tokens as an earlier row; see the inline data, row 3"},
		{name: "overlap", format: "tokens", rows: `[{"input_ids": [1, 300]}, {"input_ids": [1, 2]}]`,
			change: func(j *job.Job) {
				j.EvalDataset = new(inline(t, "tokens", `[{"input_ids": [5, 6]}, {"input_ids": [1, 300]}]`))
			},
			want: [6]int{5: 1}, note: `eval_dataset: found 1 row that the run also trains on; see the inline data, row 2: "[1][300]"`},
		{name: "synthetic", format: "synthetic", rows: "[]", change: func(j *job.Job) { j.Dataset.NumRows, j.EvalDataset = 3, j.Dataset }, want: [6]int{5: 3}},
	} {
		t.Run(c.name, func(t *testing.T) {
			j, tok := newJob(inline(t, c.format, c.rows)), loadTokenizer(t, cmp.Or(c.tokenizer, "bytes"))
			if c.change != nil {
				c.change(j)
			}
			p, err := Prepare(t.Context(), j, tok, 50_000, nil, c.relabel)
			if err != nil {
				t.Fatal(err)
			}
			equal(t, offences(p.Summary), c.want)
			if notes := strings.Join(p.Notes, "\n"); !strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
				t.Errorf("got the notes:\n%s\nwant %s", notes, c.note)
			}
		})
	}
}

func TestLengthPercentiles(t *testing.T) {
	d := job.Dataset{Format: "text"}
	for length := 201; length > 1; length-- {
		d.Rows = append(d.Rows, map[string]any{"text": strings.Repeat("a", length)})
	}
	s := mustPrepare(t, newJob(d)).Summary
	equal(t, []int{s.LengthMin, s.LengthP50, s.LengthP90, s.LengthP99, s.LengthMax}, []int{2, 101, 181, 199, 201})
}
