package rule

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/job"
)

func finding(severity job.Severity, summary string, line int, steps ...int) Verdict {
	return Found(severity, &job.SourceLine{Line: line}, summary, "").Of(job.Subjects{Steps: steps})
}

func TestJoinKeepsEachGravestCauseOnce(t *testing.T) {
	joined := Join(finding(job.Warning, "lesser", 1, 1), finding(job.Error, "a", 1, 2), Unchecked("why"), finding(job.Error, "a", 1, 3), finding(job.Error, "a", 2, 3),
		finding(job.Error, "b", 1, 4), finding(job.Note, "lesser", 1, 4))
	got := ""
	for _, f := range joined.Findings {
		got += fmt.Sprint(f.Summary, f.At.Line, f.Steps, " ")
	}
	if got != "a1 [2 3] a2 [3] b1 [4] " {
		t.Error(got)
	}
	if Join(Held, Unchecked("why"), Held).Holds() {
		t.Error("a rule holds although a part of the run was not checked")
	}
}

func TestJudge(t *testing.T) {
	gives := func(name string, v Verdict, needs ...facts.Need) Rule {
		return Rule{Name: name, Requires: needs, Check: func(*facts.Run) Verdict { return v }}
	}
	found := Judge([]Rule{
		gives("cause", finding(job.Error, "", 1)),
		gives("echo", finding(job.Error, "", 1).ExplainedBy("cause")),
		gives("hint", finding(job.Warning, "", 1).ExplainedBy("cause")),
		gives("hen", finding(job.Warning, "", 1).ExplainedBy("egg")),
		gives("egg", finding(job.Warning, "", 1).ExplainedBy("hen")),
		gives("graver", finding(job.Error, "", 1).ExplainedBy("egg")),
		gives("blind", Held, func(*facts.Run) string { return "no evidence" }),
		{Name: "other", AppliesTo: []facts.Need{func(*facts.Run) string { return "no ranks" }}},
		{Name: "broken", Check: func(*facts.Run) Verdict { panic("oops") }},
		gives("fine", Held),
	}, &facts.Run{Finite: make([]*facts.Step, 1)})
	got := fmt.Sprint(found.Held, found.Unchecked)
	for _, f := range found.Findings {
		got += fmt.Sprint(" ", f.Rule, ":", f.Severity)
	}
	const want = "[fine] [{hint cause reports the likely cause false} {hen egg reports the likely cause false} {blind no evidence false} {other no ranks true} " +
		"{broken the rule failed, which is trainspec's own bug: oops false}] cause:error echo:note egg:warning graver:error"
	if got != want {
		t.Error(got)
	}
}

func TestNoRuleKnowsOfShardingOrOfAnotherRule(t *testing.T) {
	files, _ := filepath.Glob("../rules/*/*.go")
	if len(files) == 0 {
		t.Fatal("no rule was found")
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if use := regexp.MustCompile(`\.(Layout|Shard)\b|rule\.Named|audit/rules/`).Find(text); err != nil || use != nil {
			t.Errorf("%s uses %s (%v)", file, use, err)
		}
	}
}
