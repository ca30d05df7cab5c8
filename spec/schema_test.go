package spec_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
	"github.com/trainspec/trainspec/spec/internal/schema"
)

func TestSchemaAndJobHaveTheSameNames(t *testing.T) {
	// The language resolves the first of these away, and the rest are filled in from elsewhere.
	oneSided := []string{"extends", "enabled", "repeat", "probes", "against", "record", "output_dir", "name", "dir", "observation", "given_max_steps", "dropout_unstated", "concurrent", "others", "weight", "-"}
	for _, c := range []struct {
		names  []string
		fields any
	}{
		{schema.Run.Names(), job.Job{}},
		{schema.Model.Names(), job.Model{}},
		{schema.Dataset.Names(), job.Dataset{}},
		{schema.Trainer.Names(), job.Trainer{}},
		{schema.Metrics.Names(), job.MetricSource{}},
		{schema.Run.Block("lora").Names(), job.LoRA{}},
		{schema.Run.Block("parallel").Names(), job.Parallel{}},
		{schema.Run.Block("dpo").Names(), job.DPO{}},
		{schema.Run.Block("watchdog").Names(), job.Watchdog{}},
		{schema.FieldNames(schema.FindField(schema.Results, "data").Fields), job.DataSummary{}},
	} {
		var tags []string
		for field := range reflect.TypeOf(c.fields).Fields() {
			tags = append(tags, strings.TrimSuffix(field.Tag.Get("json"), ",omitempty"))
		}
		shared := func(names []string) []string {
			return slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool { return slices.Contains(oneSided, name) })
		}
		equal(t, fmt.Sprintf("the language's side of %T", c.fields), shared(c.names), shared(tags))
	}
}

var oddValues = []string{
	"null", "true", "0", "-1", "0.5", "1e300", "1 / 0", `""`, `"x"`, "[]", "[null]", "[[1]]", "{}", "{ a = null }", `toset(["a"])`,
	"model.tiny", "[model.tiny]", "run.a", "run.b.loss", "run.b.train_loss", "[run.b.train_loss]", "run.b.data", "var", "case",
	`{ "(declaration)" = 1 }`, "device.kind", "python.packages", "tolist(null)", "var.unknown",
}

// homes put one attribute in its place, in a test that is otherwise sound.
var homes = map[*schema.Block]string{
	schema.Variable:              `variable "v" { %s }`,
	schema.Test:                  "@%s",
	schema.Matrix:                "@matrix { %s }",
	schema.Sweep:                 "@sweep {\nn = [1]\n%s\n}",
	schema.Skip:                  "@skip { %s }",
	schema.Model:                 "@model \"tiny\" { %s }\nrun \"c\" {\nextends = recipe.base\nmodel = model.tiny\n}",
	schema.Dataset:               "@dataset \"toy\" { %s }\nrun \"c\" {\nextends = recipe.base\ndataset = dataset.toy\n}",
	schema.Run:                   "@run \"c\" {\nextends = recipe.base\n%s\n}",
	schema.Run.Block("parallel"): "@run \"c\" {\nextends = recipe.base\nparallel { %s }\n}",
	schema.Trainer:               "trainer \"x\" {\n%s\nmetrics { format = \"tensorboard\" }\n}@run \"c\" { trainer = trainer.x }",
	schema.Assert:                "@assert { %s }",
	schema.Equivalent:            "@equivalent {\nbaseline = run.a\n%s\n}",
	schema.Snapshot:              "@snapshot {\nrun = run.a\n%s\n}",
	schema.Probe:                 "@probe \"causal\" { %s }",
	schema.Audit:                 "@audit {\nrun = run.a\n%s\n}",
	schema.ExpectError:           "@expect_error { %s }",
}

// Any value in any place either works or gets a diagnostic. A panic would end the test.
func TestOddValuesAreDiagnosed(t *testing.T) {
	suite(t, map[string]string{"base.hcl": base + `variable "unknown" {}`})
	results := json.RawMessage(`{"loss": [1, "NaN"], "train_loss": "NaN", "checkpoints": {}}`)
	for block, home := range homes {
		for _, attr := range append([]*schema.Attr{block.Free}, block.Attrs...) {
			for _, value := range oddValues {
				if attr == nil {
					continue
				}
				top, inTest, _ := strings.Cut(fmt.Sprintf(home, attr.Name+" = "+value), "@")
				write(t, "a.hcl", top+"\ntest \"t\" {\nrun \"a\" { extends = recipe.base }\nrun \"b\" { extends = run.a }\n"+inTest+"\n}\n")
				plan := spec.Validate([]string{"."}, spec.Options{})
				if text := render(plan.Diagnostics); strings.Contains(text, "%!") || strings.Contains(text, "goroutine") {
					t.Errorf("%s = %s gives\n%s", attr.Name, value, text)
				}
				if !plan.Diagnostics.HasErrors() {
					judgeAll(plan, spec.Results{"a": results, "b": results, "c": results})
				}
			}
		}
	}
}

func judgeAll(plan *spec.Plan, results spec.Results) {
	for _, c := range plan.Cases {
		for _, run := range c.Runs {
			c.Job(run.Name, 1, results)
		}
		c.Assertions(results)
		c.Equivalences(results)
		c.Snapshots(results)
		c.Probes(results)
		c.Audits(results)
	}
}
