package data

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
)

func markedRows(t *testing.T, rows []Row) (texts []string) {
	tok := loadTokenizer(t, tokenizer.Bytes)
	for _, s := range slices.Concat(rows...) {
		texts = append(texts, marked(tok, s))
	}
	return texts
}

func TestPairsOfEveryShape(t *testing.T) {
	const (
		user, yes, no = `{"role":"user","content":"Q"}`, `{"role":"assistant","content":"yes"}`, `{"role":"assistant","content":"no"}`
		plain         = "Q:« %s<|endoftext|>»"
		chat          = "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n«%s<|im_end|>\n»"
	)
	for row, want := range map[string]string{
		`"prompt":"Q:","chosen":" yes","rejected":" no<|endoftext|>"`:                               plain,
		`"chosen":"Q: yes","rejected":"Q: no"`:                                                      plain,
		`"prompt":[` + user + `],"chosen":[` + yes + `],"rejected":[` + no + `]`:                    chat,
		`"chosen":[` + user + `,` + yes + `],"rejected":[` + user + `,` + no + `]`:                  chat,
		`"prompt":"Q","chosen":[` + user + `,` + yes + `],"rejected":[` + user + `,` + no + `]`:     chat,
		`"instruction":"Q","input":"","chosen":"yes","rejected":"no"`:                               chat,
		`"conversations":[{"from":"human","value":"Q"}],"chosen":` + yes + `,"rejected":` + no + ``: chat,
		`"system":"S","history":[["a","b"]],"instruction":"Q","chosen":"yes","rejected":"no"`: "<|im_start|>system\nS<|im_end|>\n" +
			"<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\nb<|im_end|>\n" + chat,
		`"prompt_ids":[81],"chosen_ids":[121,101,115],"rejected_ids":[110,111]`: "Q«%s»",
	} {
		p := mustPrepare(t, newJob(inline(t, "preference", "[{"+row+"}]")))
		equal(t, markedRows(t, p.Train), []string{fmt.Sprintf(want, "yes"), fmt.Sprintf(want, "no")})
		equal(t, p.Notes, nil)
	}
}

func TestPairsStayWhole(t *testing.T) {
	rows := []string{`{"prompt":"Q","chosen":"a","rejected":"far too long"}`, `{"prompt":"a long prompt","chosen":"a","rejected":"b"}`}
	for i := range 8 {
		rows = append(rows, fmt.Sprintf(`{"prompt":"%d","chosen":"a","rejected":"bb"}`, i))
	}
	for longRows, want := range map[string][3]int{"drop": {8, 2, 0}, "truncate": {9, 1, 1}} {
		j := newJob(inline(t, "preference", "["+strings.Join(rows, ",")+"]"))
		j.Dataset.LongRows, j.SequenceLen, j.Shuffle = longRows, 6, true
		s := mustPrepare(t, j).Summary
		equal(t, [3]int{s.Rows, s.DroppedRows, s.TruncatedRows}, want)
		j.ValSetSize = 0.25
		relabelled := 0
		p, err := Prepare(t.Context(), j, loadTokenizer(t, tokenizer.Bytes), 259, nil, func(s Sample, _ bool) Sample { relabelled++; return s })
		if err != nil {
			t.Fatal(err)
		}
		equal(t, []int{len(p.Train) + len(p.Eval), relabelled, len(p.Decode(0).Rows[0])}, []int{want[0], 2 * want[0], 2})
		for _, pair := range slices.Concat(p.Train, p.Eval) {
			if len(pair) != 2 || pair[0].Index%2 != 0 || pair[1].Index != pair[0].Index+1 || pair[0].IDs[0] != pair[1].IDs[0] || len(pair[1].IDs) > 6 {
				t.Errorf("%v is no pair", pair)
			}
		}
	}
}

func TestMalformedPairs(t *testing.T) {
	const user, yes = `{"role":"user","content":"Q"}`, `{"role":"assistant","content":"yes"}`
	for row, want := range map[string]string{
		`"prompt":"Q","chosen":"a"`:                                              `the field "rejected" is missing`,
		`"prompt":3,"chosen":"a","rejected":"b"`:                                 `the field "prompt" is the number 3`,
		`"prompt_ids":[1],"chosen_ids":[],"rejected_ids":[2]`:                    `the field "chosen_ids" is empty`,
		`"chosen_ids":[1],"rejected_ids":[2]`:                                    `the field "prompt_ids" is missing`,
		`"chosen":[` + yes + `],"rejected":[` + yes + `]`:                        `the field "prompt" is missing`,
		`"prompt":[` + user + `],"chosen":[` + yes + `],"rejected":[]`:           `rejected has 0 turns`,
		`"prompt":[` + user + `],"chosen":[` + user + `],"rejected":` + yes + ``: `the field "chosen" follows the prompt with a user turn`,
	} {
		_, err := prepare(t, newJob(inline(t, "preference", "[{"+row+"}]")))
		wantError(t, err, "row 1: "+want)
	}
}
