package waiver

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/job"
)

func TestTheWaiverThatIsShownAllowsItsFinding(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	part := rapid.SampledFrom([]string{"layers", "0", "17", "mlp", "weight", "a tensor of shape [3, 4]", "é", "*", "it's", ""})
	name := rapid.Map(rapid.SliceOfN(part, 1, 4), func(parts []string) string { return strings.Join(parts, ".") })
	rapid.Check(t, func(t *rapid.T) {
		f := job.Finding{Rule: "no_gradient", Subjects: job.Subjects{Tensors: rapid.SliceOf(name).Draw(t, "names")}}
		fitting := Fitting(f.Rule, f.Tensors)
		if isAllowed, _ := Apply(lists.Map(fitting, func(text string) Waiver { return Waiver{Text: text} }), f); !isAllowed || strings.ContainsAny(strings.Join(fitting, ""), `,'"`) {
			t.Fatal(fitting)
		}
	})
}

func TestAWaiverIsNoWiderThanItMustBe(t *testing.T) {
	for names, want := range map[string][]string{
		"gate":                            {"r:gate"},
		"h.0.gain h.1.gain":               {"r:h.0.gain", "r:h.1.gain"},
		"h.0.gain h.1.gain h.2.gain head": {"r:h.*.gain", "r:head"},
		"a.b.w a.b.x a.c.w a.c.x":         {"r:a.b", "r:a.c"},
		"a b c d":                         {"r"},
	} {
		if got := Fitting("r", strings.Fields(names)); !slices.Equal(got, want) {
			t.Errorf("%s: %s", names, got)
		}
	}
}

func TestAProjectsTableIsReadOrRefused(t *testing.T) {
	const table = "[tool.trainspec.allow]\n"
	for text, want := range map[string]string{
		table + `"no_gradient:a.*" = "why"`:                         "no_gradient:a.* why",
		"\ufeff[tool.trainspec.allow]\r\n\r\neval_mode = 'why'\r\n": "eval_mode why",
		"[tool.trainspec.allow.'train.py']\neval_mode = 'why'":      "eval_mode why",
		"[tool.trainspec.allow.'other.py']\neval_mode = 'why'":      "[] <nil>",
		"[tool.trainspec.allow.'other.py']\nevalmode = 'why'":       `no rule "evalmode"`,
		"[project]\ndependencies = ['trainspec']":                   "[] <nil>",
		"not = = TOML":                            "[] <nil>",
		table + "eval_mode = ":                    "pyproject.toml: toml: line 2",
		table + "eval_mode = true":                "needs a reason",
		table + `"eval_mode:" = "why"`:            "no rule",
		"[tool.trainspec]\nallow = ['eval_mode']": "takes lines such as",
		"[tool.trainspec]\nsteps = 3":             "tool.trainspec.steps is not understood",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "pyproject.toml"), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintln(OfProject(dir, "lab.train")); !strings.Contains(got, want) {
			t.Errorf("%q gives %s", text, got)
		}
	}
}
