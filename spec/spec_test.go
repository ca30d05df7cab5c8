package spec_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/trainspec/trainspec/spec"
)

const base = `
model "tiny" {}
dataset "toy" {
  format = "synthetic"
}
recipe "base" {
  model   = model.tiny
  dataset = dataset.toy
}
`

func load(t *testing.T, options spec.Options, paths ...string) *spec.Plan {
	t.Helper()
	plan, err := spec.Load(paths, options)
	if err != nil || plan.Diagnostics != nil {
		t.Fatalf("%v\n%s", err, render(plan.Diagnostics))
	}
	return plan
}

func loadText(t *testing.T, text string) *spec.Plan {
	t.Helper()
	suite(t, map[string]string{"a.hcl": base + text})
	return load(t, spec.Options{}, ".")
}

func names(plan *spec.Plan) []string {
	var names []string
	for _, c := range plan.Cases {
		names = append(names, c.Name)
	}
	return names
}

// setting reads a dotted path of a run's job.
func setting(t *testing.T, c *spec.Case, run, path string) any {
	t.Helper()
	text, problems := c.Job(run, 0, nil)
	var value any
	if err := json.Unmarshal(text, &value); err != nil || problems != nil {
		t.Fatalf("%v\n%s", err, render(problems))
	}
	for name := range strings.SplitSeq(path, ".") {
		value = value.(map[string]any)[name]
	}
	return value
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

func TestCasesAreNamedAndOrdered(t *testing.T) {
	plan := loadText(t, `
test "union" {
  matrix {
    a       = [1, 2]
    b       = ["x", "y"]
    exclude = case.a == 2 && case.b == "y"
  }
  matrix {
    a = [1, 3]
    b = ["x"]
  }
}
test "sweep" {
  sweep {
    size = { small = 1, large = 2 }
    v    = [1e-5, true, null, model.tiny, ["p", "q"], 1e-5]
  }
}`)
	equal(t, "the names", names(plan), []string{
		"union[a=1,b=x]", "union[a=1,b=y]", "union[a=2,b=x]", "union[a=3,b=x]",
		"sweep[size=small,v=0.00001]", "sweep[size=large,v=0.00001]", "sweep[size=small,v=true]", "sweep[size=small,v=null]",
		"sweep[size=small,v=model.tiny]", "sweep[size=small,v=[p,q]]", "sweep[size=small,v=0.00001#6]",
	})
}

func TestMatrixIsAProductAndSweepASum(t *testing.T) {
	dir := suite(t, nil)
	rapid.Check(t, func(rt *rapid.T) {
		var axes strings.Builder
		product, sum := 1, 1
		for i, size := range rapid.SliceOfN(rapid.IntRange(1, 4), 1, 4).Draw(rt, "sizes") {
			fmt.Fprintf(&axes, "a%d = range(%d)\n", i, size)
			product, sum = product*size, sum+size-1
		}
		for block, want := range map[string]int{"matrix": product, "sweep": sum} {
			write(t, "a.hcl", fmt.Sprintf("test \"t\" {\n%s {\n%s}\n}\n", block, &axes))
			got := names(load(t, spec.Options{}, dir))
			if distinct := slices.Compact(slices.Sorted(slices.Values(got))); len(got) != want || len(distinct) != want {
				rt.Fatalf("%s gives %v, want %d distinct cases", block, got, want)
			}
		}
	})
}

func TestExtends(t *testing.T) {
	c := loadText(t, `
recipe "adapted" {
  extends       = recipe.base
  learning_rate = 0.1
  seed          = 7
  lora {
    r              = 4
    alpha          = 32
    target_modules = ["q_proj", "k_proj"]
  }
  parallel {
    data = 2
  }
}
test "t" {
  run "parent" {
    extends        = recipe.adapted
    sample_packing = true
  }
  run "child" {
    extends       = true ? run.parent : recipe.base
    learning_rate = null
    lora {
      alpha          = null
      target_modules = ["v_proj"]
    }
    parallel {
      enabled = false
    }
  }
}`).Cases[0]
	for path, want := range map[string]any{
		"seed": 7.0, "sample_packing": true, "learning_rate": 5e-5, "parallel": nil,
		"lora.r": 4.0, "lora.alpha": 8.0, "lora.target_modules": []any{"v_proj"},
	} {
		equal(t, path, setting(t, c, "child", path), want)
	}
	equal(t, "the ring of a packed run", setting(t, c, "parent", "parallel.ring"), "varlen_llama3")
}

func TestModelDefaultsFollowTheFamily(t *testing.T) {
	plan := loadText(t, `
test "t" {
  matrix {
    family = ["gpt_neox", "gpt2", "llama"]
  }
  model "m" {
    architecture = case.family
    hidden_size  = 32
    heads        = 2
  }
  run "a" {
    extends = recipe.base
    model   = model.m
  }
}`)
	for path, want := range map[string][]any{
		"attention_config":    {[]any{"global", "global"}, nil, nil},
		"use_bias_in_norms":   {true, nil, nil},
		"tie_word_embeddings": {false, true, false},
		"intermediate_size":   {128.0, 128.0, 128.0},
		"kv_heads":            {2.0, 2.0, 2.0},
		"tokenizer":           {"bytes", "bytes", "bytes"},
	} {
		for i, c := range plan.Cases {
			equal(t, c.Name+" "+path, setting(t, c, "a", "model."+path), want[i])
		}
	}
}

func TestPathsAreRelativeToTheirFile(t *testing.T) {
	dir := suite(t, map[string]string{
		"common/a.hcl": `
model "hub" {
  source    = "org/name"
  tokenizer = "./tok"
}
dataset "local" {
  source = "rows.jsonl"
}
dataset "hub" {
  source = "org/name/rows.jsonl"
}
test "not_included" {}`,
		"suite/a.hcl": `
include = ["../common"]
test "t" {
  run "a" {
    model        = model.hub
    dataset      = dataset.local
    eval_dataset = dataset.hub
    resume_from  = "ckpt"
  }
}`,
		"suite/b.hcl":         `test "other_file" {}`,
		"suite/deep/a.hcl":    `test "deep" {}`,
		"suite/.hidden/a.hcl": `not even HCL`,
	})
	equal(t, "a directory's cases", names(load(t, spec.Options{}, "suite", "suite/b.hcl")), []string{"t", "other_file", "deep"})
	plan := load(t, spec.Options{}, "suite/a.hcl")
	equal(t, "a file's cases", names(plan), []string{"t"})
	for path, want := range map[string]string{
		"model.source": "org/name", "model.tokenizer": filepath.Join(dir, "common/tok"),
		"dataset.source": filepath.Join(dir, "common/rows.jsonl"), "eval_dataset.source": "org/name/rows.jsonl",
		"resume_from": filepath.Join(dir, "suite/ckpt"),
	} {
		equal(t, path, setting(t, plan.Cases[0], "a", path), want)
	}
}

func TestVariables(t *testing.T) {
	suite(t, map[string]string{"a.hcl": `
variable "flag_wins" {
  type = number
}
variable "from_env" {
  type = list(string)
}
variable "like_default" {
  default = false
}
variable "text" {
  default = ""
}
test "t" {
  description = jsonencode([var.flag_wins, var.from_env, var.like_default, var.text])
}`})
	env := map[string]string{"TRAINSPEC_VAR_flag_wins": "1", "TRAINSPEC_VAR_from_env": `["a"]`}
	options := spec.Options{
		Vars:      map[string]string{"flag_wins": "2", "like_default": "true", "text": "4"},
		LookupEnv: func(name string) (string, bool) { value, ok := env[name]; return value, ok },
	}
	equal(t, "the values", load(t, options, ".").Cases[0].Description, `[2,["a"],true,"4"]`)

	plan, _ := spec.Load([]string{"."}, spec.Options{Vars: map[string]string{"txet": "", "flag_wins": "four"}})
	for _, want := range []string{`Did you mean "text"?`, `"four", is not a literal`, "pass --var from_env=VALUE"} {
		if got := render(plan.Diagnostics); !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
}

func TestSurroundingsAreLookedUpOnlyWhenRead(t *testing.T) {
	var asked []string
	options := spec.Options{
		Device: func() (spec.Device, error) {
			asked = append(asked, "device")
			return spec.Device{Kind: "cuda", Count: 2}, nil
		},
		PythonPackages: func() []string { asked = append(asked, "python"); return nil },
	}
	suite(t, map[string]string{
		"plain/a.hcl": `test "t" {}`,
		"reads/a.hcl": `test "t" { description = "${device.kind} ${device.count} ${contains(python.packages, "peft")}" }`,
	})
	load(t, options, "plain")
	equal(t, "the lookups", asked, []string(nil))
	equal(t, "the values", load(t, options, "reads").Cases[0].Description, "cuda 2 false")
	equal(t, "the lookups", asked, []string{"device", "python"})
}

func TestTrainerBlockReadsItsJob(t *testing.T) {
	c := loadText(t, `
trainer "mine" {
  command = ["train", "--lr=${job.learning_rate}", job.world_size, job.lora == null, job.parallel.zero_stage, "${job.output_dir}/x", ""]
  env     = { SEED = job.seed, STEPS = job.max_steps }
  metrics {
    format  = "regex"
    pattern = "loss=(?P<loss>\\S+)"
  }
}
test "t" {
  run "a" {
    trainer = trainer.mine
    parallel {
      data = 2
    }
  }
}`).Cases[0]
	equal(t, "command", setting(t, c, "a", "trainer.command"), []any{"train", "--lr=0.00005", "2", "true", "0", "\x00output_dir\x00/x", ""})
	equal(t, "env", setting(t, c, "a", "trainer.env"), map[string]any{"SEED": "42"})
	equal(t, "metrics", setting(t, c, "a", "trainer.metrics"), []any{map[string]any{"format": "regex", "pattern": `loss=(?P<loss>\S+)`}})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := "dataset \"d\" {\n  rows = [{ text = <<EOT\nun café\nEOT\n  }]\n}\nmodel \"m\" {}\ntest \"t\" {\n  run \"a\" {\n    model   = model.m\n    dataset = dataset.d\n  }\n}\n"
	for name, text := range map[string]string{
		"clean": clean, "BOM": "\ufeff" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR": strings.ReplaceAll(clean, "\n", "\r"), "blank last line": clean + "\n", "no last newline": strings.TrimSpace(clean),
	} {
		t.Run(name, func(t *testing.T) {
			suite(t, map[string]string{"mes spécs/a b.hcl": text})
			rows := setting(t, load(t, spec.Options{}, "mes spécs").Cases[0], "a", "dataset.rows")
			equal(t, "rows", rows, []any{map[string]any{"text": "un café\n"}})
			changed, problems := spec.Format([]string{"."}, false)
			if changed != nil || problems != nil {
				t.Errorf("fmt would change %v\n%s", changed, render(problems))
			}
		})
	}
}
