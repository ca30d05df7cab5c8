package data

import (
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

func TestTextAndAlpacaLabels(t *testing.T) {
	const (
		short = "Below is an instruction that describes a task. Write a response that appropriately completes the request.\n\n" +
			"### Instruction:\nAdd 5%s.\n\n### Response:\n"
		long = "Below is an instruction that describes a task, paired with an input that provides further context. " +
			"Write a response that appropriately completes the request.\n\n### Instruction:\nAdd.\n\n### Input:\n2, 3\n\n### Response:\n"
		withInput = `[{"instruction": "Add.", "input": "2, 3", "output": "5"}]`
	)
	for _, c := range []struct {
		name, tokenizer, format, rows string
		change                        func(*job.Job)
		want                          string
	}{
		{"text", "bytes", "text", `[{"text": "abc"}]`, nil, "a«bc<|endoftext|>»"},
		{"no EOS", "bytes", "text", `[{"text": "abc"}]`, func(j *job.Job) { j.Dataset.AppendEOS = false }, "a«bc»"},
		{"EOS already there", "bytes", "text", `[{"text": "ab<|endoftext|>"}]`, nil, "a«b<|endoftext|>»"},
		{"text with BOS", "mistral", "text", `[{"text": "the sea"}]`, nil, "<s>« the sea</s>»"},
		{"alpaca", "bytes", "alpaca", `[{"instruction": "Add 5%s.", "input": "", "output": "No"}]`, nil, short + "«No<|endoftext|>»"},
		{"empty output", "bytes", "alpaca", `[{"instruction": "Add 5%s.", "output": ""}]`, nil, short},
		{"input", "bytes", "alpaca", withInput, nil, long + "«5<|endoftext|>»"},
		{"other letter case", "bytes", "alpaca", `[{"Instruction": "Add.", "INPUT ": "2, 3", "Output": "5"}]`, nil, long + "«5<|endoftext|>»"},
		{"one BOS", "mistral", "alpaca", withInput, nil, "<s> " + long + "« 5</s>»"},
		{"train_on_inputs", "bytes", "alpaca", withInput, func(j *job.Job) { j.TrainOnInputs = true }, "B«" + long[1:] + "5<|endoftext|>»"},
	} {
		t.Run(c.name, func(t *testing.T) {
			j, tok := newJob(inline(t, c.format, c.rows)), loadTokenizer(t, c.tokenizer)
			if c.change != nil {
				c.change(j)
			}
			p, err := prepareWith(t, j, tok)
			if err != nil {
				t.Fatal(err)
			}
			equal(t, marked(tok, p.Train[0][0]), c.want)
		})
	}
}

func TestTokensNeedNoTokenizer(t *testing.T) {
	d := inline(t, "tokens", `[{"input_ids": [1, 2, 3]}, {"input_ids": [4, 5, 6], "labels": [4, -100, 9]},
		{"input_ids": [0, 7, 8, 0], "attention_mask": [0, 1, 1, 0]}, {"input_ids": "[3, 4]"}]`)
	p, err := Prepare(t.Context(), newJob(d), nil, 10, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, p.Train, []Row{
		{{IDs: []int32{1, 2, 3}, Labels: []int32{Ignore, 2, 3}, Index: 0}},
		{{IDs: []int32{4, 5, 6}, Labels: []int32{Ignore, Ignore, 9}, Index: 1}},
		{{IDs: []int32{7, 8}, Labels: []int32{Ignore, 8}, Index: 2}},
		{{IDs: []int32{3, 4}, Labels: []int32{Ignore, 4}, Index: 3}},
	})
	_, err = Prepare(t.Context(), newJob(inline(t, "text", `[{"text": "a"}]`)), nil, 10, nil, nil)
	wantError(t, err, "the text format needs a tokenizer")
}

func TestBadRows(t *testing.T) {
	for _, c := range []struct{ format, rows, want string }{
		{"text", `[]`, `dataset: the inline data is empty`},
		{"text", `[{"text": ""}]`, "every row is empty"},
		{"text", `[{"text": "ab"}, {"body": "cd"}]`, `row 2: the field "text" is missing; the fields are ["body"]`},
		{"text", `[{"text": null}]`, `the field "text" is null, not text`},
		{"alpaca", `[{"instruction": "a", "output": 5}]`, `the field "output" is the number 5, not text`},
		{"tokens", `[{"input_ids": [1, 2]}, {"input_ids": [1, 259]}]`, "row 2: token id 259 is beyond the model's vocabulary of 259"},
		{"tokens", `[{"input_ids": [1, -100]}]`, "token id -100 is beyond"},
		{"tokens", `[{"input_ids": [1, 2], "labels": [1, -1]}]`, "label -1 is beyond"},
		{"tokens", `[{"input_ids": [1, 2.5]}]`, "input_ids[1] is the number 2.5, not a 32-bit whole number"},
		{"tokens", `[{"input_ids": [1, 4294967297]}]`, "input_ids[1] is the number 4294967297"},
		{"tokens", `[{"input_ids": [1, 2], "labels": [1]}]`, "labels has 1 values, but input_ids has 2"},
		{"text", `[{"text": "` + strings.Repeat("a", 512) + `"}]`, "no row is left after dropping 1 row longer than sequence_len (512)"},
	} {
		_, err := prepare(t, newJob(inline(t, c.format, c.rows)))
		wantError(t, err, c.want)
	}
}

func TestLongRows(t *testing.T) {
	j := newJob(inline(t, "text", `[{"text": "abc"}, {"text": "defg"}, {"text": ""}, {"text": "h"}]`))
	j.SequenceLen = 4
	p := mustPrepare(t, j)
	equal(t, texts(t, p.Train), []string{"abc<|endoftext|>", "h<|endoftext|>"})
	equal(t, p.Train[1][0].Index, 3)
	equal(t, p.Summary, job.DataSummary{Rows: 2, DroppedRows: 2, Tokens: 6, SupervisedTokens: 4, PackingEfficiency: 0.75,
		LengthMin: 2, LengthP50: 2, LengthP90: 4, LengthP99: 4, LengthMax: 4})
	equal(t, p.Notes, []string{
		`dataset: dropped 1 row longer than sequence_len (4); see the inline data, row 2: "defg<|endoftext|>"`,
		`dataset: dropped 1 row of fewer than 2 tokens; see the inline data, row 3: ""`,
	})

	j.Dataset.LongRows = "truncate"
	p = mustPrepare(t, j)
	equal(t, texts(t, p.Train), []string{"abc<|endoftext|>", "defg", "h<|endoftext|>"})
	equal(t, p.Summary.TruncatedRows, 1)
}

func TestConcatenate(t *testing.T) {
	j := newJob(inline(t, "text", `[{"text": "ab"}, {"text": "cdefg"}]`))
	j.SequenceLen, j.Dataset.Concatenate = 4, true
	p := mustPrepare(t, j)
	equal(t, p.Train, []Row{
		{{IDs: []int32{'a', 'b', bytesEOS, 'c'}, Labels: []int32{Ignore, 'b', bytesEOS, 'c'}, Index: 0}},
		{{IDs: []int32{'d', 'e', 'f', 'g'}, Labels: []int32{Ignore, 'e', 'f', 'g'}, Index: 1}},
	})
	equal(t, p.Notes, []string{"dataset: left out the last window, which had 1 of 4 tokens"})

	j.SequenceLen = 10
	_, err := prepare(t, j)
	wantError(t, err, "its 9 tokens do not fill one window")
}

func TestSyntheticRows(t *testing.T) {
	j := newJob(job.Dataset{Format: "synthetic", NumRows: 200})
	j.SequenceLen = 64
	rows := mustPrepare(t, j).Train
	var lengths []int
	for _, row := range rows {
		lengths = append(lengths, len(row[0].IDs))
	}
	equal(t, []int{len(rows), slices.Min(lengths), slices.Max(lengths)}, []int{200, 16, 64})

	j.MicroBatchSize, j.Parallel = 3, &job.Parallel{Data: 2, Sequence: 2}
	equal(t, mustPrepare(t, j).Train, rows)
	j.Seed++
	if slices.Equal(mustPrepare(t, j).Train[0][0].IDs, rows[0][0].IDs) {
		t.Error("the seed changes nothing")
	}
	if _, err := Prepare(t.Context(), j, nil, 5, nil, nil); err != nil {
		t.Errorf("a tiny vocabulary: %v", err)
	}
	j.Dataset.NumRows = 1 << 40
	_, err := prepare(t, j)
	wantError(t, err, "num_rows × sequence_len may be at most")
}

// A table of successors, counted on the training rows, predicts the unseen rows of an evaluation set.
func TestSyntheticEvalSetIsTheSameTask(t *testing.T) {
	j := newJob(job.Dataset{Format: "synthetic", NumRows: 200})
	j.SequenceLen, j.EvalDataset = 64, &job.Dataset{Format: "synthetic", NumRows: 50}
	p := mustPrepare(t, j)
	counts := map[[2]int32]*[bytesEOS]int{}
	for _, row := range p.Train {
		for ids := row[0].IDs; len(ids) >= 3; ids = ids[1:] {
			if counts[[2]int32(ids)] == nil {
				counts[[2]int32(ids)] = new([bytesEOS]int)
			}
			counts[[2]int32(ids)][ids[2]]++
		}
	}
	right, total := 0, 0
	for _, row := range p.Eval {
		for ids := row[0].IDs; len(ids) >= 3; ids = ids[1:] {
			if total++; counts[[2]int32(ids)] != nil && counts[[2]int32(ids)][ids[2]] == slices.Max(counts[[2]int32(ids)][:]) {
				right++
			}
		}
	}
	if right < total*8/10 || slices.Equal(p.Eval[0][0].IDs, p.Train[0][0].IDs) {
		t.Errorf("%d of %d tokens were predicted; the first rows are %v and %v", right, total, p.Train[0], p.Eval[0])
	}
}
