package sarif

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/spec"
)

type message struct{ Text string }

type descriptor struct {
	ID                                      string
	ShortDescription, FullDescription, Help message
}

type log struct {
	Schema string `json:"$schema"`
	Runs   []struct {
		Tool    struct{ Driver struct{ Rules []descriptor } }
		Results []struct {
			RuleID  string
			Message message
		}
	}
}

func logOf(t *testing.T, diagnostics spec.Diagnostics) (decoded log) {
	t.Helper()
	text, err := json.Marshal(New(diagnostics, "specs", "1.0"))
	if err == nil {
		err = json.Unmarshal(text, &decoded)
	}
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

// GitHub's "SARIF support for code scanning" marks these as required, and gives the limit.
func TestALogHasWhatCodeScanningRequires(t *testing.T) {
	const longest = 1024
	got := logOf(t, nil)
	if !strings.HasPrefix(got.Schema, "https://docs.oasis-open.org/") || !strings.HasSuffix(got.Schema, "/sarif-schema-2.1.0.json") {
		t.Errorf("the schema is %q", got.Schema)
	}
	summaries := map[string]string{}
	for _, rule := range got.Runs[0].Tool.Driver.Rules {
		short, full := rule.ShortDescription.Text, rule.FullDescription.Text
		if len(short) < 2 || !strings.HasPrefix(full, short) || len(full) > longest || rule.Help.Text == "" || strings.Contains(rule.Help.Text, "](") {
			t.Errorf("the descriptions do not fit: %+v", rule)
		}
		summaries[rule.ID] = short
	}
	if got, want := summaries["different_global_batch"], "The two runs of an equivalent take different numbers of rows in each step, so they train on different data."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEachKindOfResultHasItsRule(t *testing.T) {
	const tests = `
model "m" { source = "owner/model" }
dataset "d" { source = "owner/data" }
test "twins" {
  matrix { n = [1, 2] }
  run "a" {
    model   = model.m
    dataset = dataset.d
  }
  assert { condition = last(run.a.loss) < case.n - case.n + 9 }
}`
	for want, text := range map[string]string{
		"invalid_spec":       "test {",
		"identical_cases":    strings.Replace(tests, "case.n - case.n + ", "", 1),
		"unused_declaration": tests + "\nlocals { spare = 1 }",
	} {
		file := filepath.Join(t.TempDir(), "a.hcl")
		if err := os.WriteFile(file, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		run := logOf(t, spec.Validate([]string{file}, spec.Options{}).Diagnostics).Runs[0]
		found := false
		for _, result := range run.Results {
			found = found || result.RuleID == want
			if !slices.ContainsFunc(run.Tool.Driver.Rules, func(rule descriptor) bool { return rule.ID == result.RuleID }) {
				t.Errorf("%s is not described", result.RuleID)
			}
		}
		if !found {
			t.Errorf("no result is of %s: %+v", want, run.Results)
		}
	}
}

// Section 3.11.5 of the standard keeps single braces for placeholders.
func TestBracesAreDoubled(t *testing.T) {
	got := logOf(t, spec.Diagnostics{{Severity: spec.Error, Summary: "Bad value", Detail: "It is {0}."}}).Runs[0].Results[0].Message.Text
	if want := "Bad value. It is {{0}}."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
