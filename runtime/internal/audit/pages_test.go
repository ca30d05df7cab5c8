package audit_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/life"
	"github.com/trainspec/trainspec/runtime/internal/audit/reported"

	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/job"
)

var update = flag.Bool("update", false, "rewrite the rules' pages in the manual, and the snapshots of their messages")

const (
	manual    = "../../../docs/rules"
	generated = "\n<!-- Generated from the rules' files by `go generate ./...`. -->\n"
)

// pageShape captures a page, its name, its summary, its wrong example and the fix.
var pageShape = regexp.MustCompile("(?s)^/\\*\n(# (\\w+)\n\n([^\n]+)\n\n## What it finds\n.+## Why it hurts\n.+" +
	"## Example\n.*?```python\n(.+?)```\n.+?```python\n(.+?)```\n\n## When it may be a choice\n.+?)\\*/\n")

type page struct{ text, summary, wrong, fix string }

func pageOf(t *testing.T, r rule.Rule) page {
	parts := pageShape.FindStringSubmatch(read(t, filepath.Join("rules", string(r.Area), r.Name+".go")))
	if parts == nil || parts[2] != r.Name {
		t.Fatalf("the file of %s does not start with its page, which must match %s", r.Name, pageShape)
	}
	return page{parts[1], parts[3], parts[4], parts[5]}
}

func read(t testing.TB, path string) string {
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func compareWithFile(t *testing.T, path, want string) {
	if *update {
		must(t, os.WriteFile(path, []byte(want), 0o644))
	}
	if got, _ := os.ReadFile(path); string(got) != want {
		t.Errorf("%s is out of date; run this test with -update, and read the change. It should hold:\n%s", path, want)
	}
}

func TestTheManualHasEachRulesPage(t *testing.T) {
	index := "# Audit rules\n\nAn [audit](../audit.md) applies all of these. `trainspec explain RULE` prints a rule's page.\n\n| area | rule | finds that | in the report's table |\n|---|---|---|---|\n"
	for _, r := range rule.All() {
		p := pageOf(t, r)
		compareWithFile(t, filepath.Join(manual, r.Name+".md"), p.text+generated)
		index += fmt.Sprintf("| %s | [`%s`](%[2]s.md) | %s | %s |\n", r.Area, r.Name, p.summary, r.Topic)
	}
	compareWithFile(t, filepath.Join(manual, "README.md"), index+generated)
	if pages, _ := filepath.Glob(filepath.Join(manual, "*.md")); len(pages) != len(rule.All())+1 {
		t.Errorf("some page is of no rule: %s", pages)
	}
}

// A fixture is a right script that holds its page's fix. With the wrong example in that place, the rule must find it.
func TestEachPagesExample(t *testing.T) {
	for _, r := range rule.All() {
		t.Run(r.Name, func(t *testing.T) {
			t.Parallel()
			p, fixture := pageOf(t, r), filepath.Join("rules", string(r.Area), "testdata", r.Name)
			right := read(t, fixture+".py")
			found := auditFixture(t, right, right)
			if !slices.Contains(found.Held, r.Name) || slices.ContainsFunc(found.Findings, func(f job.Finding) bool { return f.Severity != job.Note }) {
				t.Errorf("with the fix, the rule is %s, and the audit says:\n%s", outcomes(found)[r.Name], messages(found))
			}
			found = auditFixture(t, swap(t, right, p.fix, p.wrong), right)
			if outcome := outcomes(found)[r.Name]; outcome != "error" && outcome != "warning" {
				t.Fatalf("with the wrong example, the rule is %s", outcome)
			}
			compareWithFile(t, fixture+".txt", messages(found))
		})
	}
}

// swap replaces some lines by others, at whatever depth they are indented.
func swap(t *testing.T, script, lines, others string) string {
	for depth := range 5 {
		indent := func(text string) string {
			return "\n" + regexp.MustCompile(`(?m)^(.)`).ReplaceAllString(text, strings.Repeat("    ", depth)+"$1")
		}
		if strings.Contains(script, indent(lines)) {
			return strings.Replace(script, indent(lines), indent(others), 1)
		}
	}
	t.Fatalf("the fixture does not hold the page's fix:\n%s", lines)
	return ""
}

// auditFixture reads the comments "# ranks: N", "# dataset: NAME", "# resume: yes", and "# against: yes", which compares it with right.
func auditFixture(t *testing.T, text, right string) *job.Audit {
	settings := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^# (ranks|dataset|resume|against): (\w+)$`).FindAllStringSubmatch(text, -1) {
		settings[match[1]] = match[2]
	}
	if strings.Contains(text, "import tiny") {
		needs(t, "transformers")
	}
	ranks, _ := strconv.Atoi(settings["ranks"])
	write := func() string {
		dir := script{file: "toy.py"}.write(t)
		must(t, os.WriteFile(filepath.Join(dir, "train.py"), []byte(text), 0o644))
		return dir
	}
	if settings["resume"] != "" {
		return audit.Audit(wholeLife{write, ranks, []string{"train.py"}, []string{life.Placeholder}}.run(t))
	}
	if settings["against"] != "" {
		later := write()
		text = right
		return audit.Audit(compared(t, takeRecord(t, write(), "train.py", ranks), later, "train.py", ranks))
	}
	j := observedJob(4)
	j.OutputDir = fork(t, write(), ranks, observer.Request{StopAfter: 4, ReplayFamilies: model.Families(), ReplaysLayers: strings.Contains(t.Name(), differs)}, "train.py")
	run := recordedRun(t, j)
	run.Reported = func() []reported.Number { return reported.Read([]string{filepath.Join(j.OutputDir, job.LogName)}) }
	if settings["dataset"] != "" {
		run.Dataset = tinyDataset(t, j, settings["dataset"])
	}
	return auditWithReplay(t, run, j)
}

// measured matches what differs from one machine to another: numbers, the lists that they order, and paths.
var measured = regexp.MustCompile(`-?\d+(\.\d+)?e[-+]\d+|-?\d+\.\d+|/\S+/testdata|/\S+/last.pt|\d+ floors|In \d+ rows|(?m:(^  \S+: off by .*\n?)+)`)

func messages(found *job.Audit) (text string) {
	for _, f := range found.Findings {
		text += fmt.Sprintf("%s: %s [%s]\n", f.Severity, f.Summary, f.Rule)
		if f.At != nil {
			text += fmt.Sprintf("at: %s\n", strings.TrimSpace(f.At.Text))
		}
		text += fmt.Sprintf("%s\nabout: %+v\n\n", measured.ReplaceAllString(f.Detail, "#"), f.Subjects)
	}
	return strings.TrimSuffix(text, "\n")
}
