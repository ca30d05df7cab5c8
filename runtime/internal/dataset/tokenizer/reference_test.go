package tokenizer

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

// load opens a folder of testdata, or else a Hub id or "bytes".
func load(t testing.TB, source string) *Tokenizer {
	t.Helper()
	if strings.HasPrefix(source, "testdata/") {
		source, _ = filepath.Abs(source)
	}
	tok, err := ForModel(t.Context(), &job.Model{Tokenizer: source}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

// scripts/record_tokenizers.py records the references, for these texts or for a larger corpus.
func TestIDsEqualPythons(t *testing.T) {
	content, err := os.ReadFile(cmp.Or(os.Getenv("TRAINSPEC_TOKENIZER_REFERENCES"), "testdata/references.json"))
	if err != nil {
		t.Fatal(err)
	}
	var references struct {
		Texts []string
		IDs   map[string][][]int32
	}
	if err := json.Unmarshal(content, &references); err != nil || len(references.IDs) == 0 {
		t.Fatalf("no references: %v", err)
	}
	for source, want := range references.IDs {
		t.Run(source, func(t *testing.T) {
			tok := load(t, source)
			before, after := tok.Affixes()
			wrong := 0
			for i, text := range references.Texts {
				if got := slices.Concat(before, tok.Encode(text), after); !slices.Equal(got, want[i]) {
					if wrong++; wrong <= 3 {
						t.Errorf("%+q:\n got %v\nwant %v", text, got, want[i])
					}
				}
			}
			t.Logf("%d of %d texts differ", wrong, len(references.Texts))
		})
	}
}
