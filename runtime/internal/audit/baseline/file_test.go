package baseline

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func versionOne(t testing.TB) string {
	text, err := os.ReadFile("../testdata/records/version1.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAFileIsReadWholeOrRefused(t *testing.T) {
	whole := versionOne(t)
	for text, want := range map[string]string{
		whole: "", "\ufeff" + strings.ReplaceAll(whole, "\n", "\r\n"): "",
		"": "not a file that --record wrote", `{"format_version": 1, "cases": []}`: "not a file that --record wrote",
		whole[:len(whole)/2]: "damaged",
		whole + whole:        "damaged",
		strings.Replace(whole, `"trainspec_record": 1`, `"trainspec_record": 2, "new": 1`, 1): "its version is 2",
		strings.Replace(whole, `"epochs"`, `"laps"`, 1):                                       `unknown field "laps"`,
		strings.Replace(whole, `"groups": "1 `, `"groups": "9 `, 1):                           "do not fit together",
	} {
		if _, err := decode([]byte(text)); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", text, err, want)
		}
	}
}

func TestOnlyARecordIsReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for text, may := range map[string]bool{"": true, versionOne(t): true, "import torch": false} {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil || (MayWrite(path) == nil) != may {
			t.Errorf("%.20q: %v, %v", text, err, MayWrite(path))
		}
	}
}

func FuzzARecordThatIsReadCanBeUsed(f *testing.F) {
	f.Add([]byte(versionOne(f)))
	f.Fuzz(func(t *testing.T, text []byte) {
		r, err := decode(text)
		for step := 0; err == nil && step < len(r.Steps); step++ {
			if len(r.trained(step)) == 0 || len(r.effects(step)) == 0 || len(r.causes(step)) == 0 {
				t.Errorf("step %d is empty", step)
			}
		}
	})
}
