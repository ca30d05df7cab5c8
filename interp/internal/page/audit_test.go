package page

import (
	"strings"
	"testing"

	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

func TestAnAuditsPage(t *testing.T) {
	finding := func(severity spec.Severity, rule, summary string, step int) report.Finding {
		return report.Finding{Diagnostic: spec.Diagnostic{Severity: severity, Rule: rule, Summary: summary}, Subjects: job.Subjects{Steps: []int{step}}}
	}
	c := &report.Case{
		Name: "train.py", Status: report.Fail, Diagnostics: []report.Finding{finding(spec.Error, "saved_weights", "Lost", 2), finding(spec.Note, "decayed_gains", "Decayed", 3)},
		Audits: []report.Audit{{
			Timeline: []job.ScriptPhase{{Kind: "train", Steps: 2}, {Kind: "save", AfterStep: 2}, {Kind: "train", AfterStep: 2, Steps: 1}},
			Batch: &job.WeighedBatch{Step: 1, Rows: []job.WeighedRow{
				{Text: "<b>no", Tokens: []job.WeighedToken{{Bytes: 3}, {Bytes: 1, Weight: 0.5}, {Bytes: 1, Weight: -0.25}}},
				{Text: "***", Tokens: []job.WeighedToken{{Bytes: 4, Weight: 0.5}, {Bytes: 4}}},
			}},
		}},
	}
	var page strings.Builder
	if err := Write(&page, &report.Report{Cases: []*report.Case{c}}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`train.py</a> <span class="aside">Lost</span>`, `class="finding is-note">Note: Decayed`,
		`after step 2</span><span class="found is-error">Lost`, `step 3</span><span class="found is-note">Decayed`,
		`<span class="w0">&lt;b&gt;</span><span class="up w4" title="weight 0.5">n</span><span class="down w2" title="weight -0.25">o</span>`, `holds a secret">***</span>`,
	} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %s", want)
		}
	}
}
