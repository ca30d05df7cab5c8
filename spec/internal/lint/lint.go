// Package lint warns of specs that are valid, but test less than they seem to. Each rule has a file.
package lint

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/eval"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/settings"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

type rule struct {
	name  string
	check func(*pass)
}

var rules = []rule{
	{"constant_condition", constantCondition},
	{"different_global_batch", differentGlobalBatch},
	{"equal_length_rows", equalLengthRows},
	{"half_precision_curves", halfPrecisionCurves},
	{"missing_file", missingFile},
	{"only_step_in_warmup", onlyStepInWarmup},
	{"unchecked_run", uncheckedRun},
	{"unpassed_setting", unpassedSetting},
	{"unused_declaration", unusedDeclaration},
}

func ruleNames() []string {
	return lists.Map(rules, func(r rule) string { return r.name })
}

// pass is one rule's view of everything that was loaded.
type pass struct {
	rule   string
	suites []*syntax.Suite
	cases  []*eval.Case
	diags  *diag.Collector
}

// Check adds the warnings of every rule.
func Check(suites []*syntax.Suite, cases []*eval.Case, diags *diag.Collector) {
	ignored := readIgnores(diags)
	found := diag.NewCollector(diags.Sources)
	for _, rule := range rules {
		rule.check(&pass{rule: rule.name, suites: suites, cases: cases, diags: found})
	}
	diags.Take(found, func(at hcl.Range, d diag.Diagnostic) bool {
		return !ignored[ignore{at.Filename, at.Start.Line, d.Rule}]
	})
}

func (p *pass) warn(at hcl.Range, summary, detail string, args ...any) {
	p.diags.Add(at, diag.Diagnostic{Severity: diag.Warning, Rule: p.rule, Summary: summary, Detail: fmt.Sprintf(detail, args...)})
}

// eachCase names the case in the warnings that visit gives.
func (p *pass) eachCase(visit func(eval.Outline)) {
	for _, c := range p.cases {
		if c.Axes != nil {
			p.diags.Case = c.Name
		}
		visit(c.Outline)
		p.diags.Case = ""
	}
}

func (p *pass) eachRun(visit func(*settings.Values)) {
	p.eachCase(func(outline eval.Outline) {
		for _, run := range outline.Test.Children(schema.Run) {
			if values := outline.Runs[run.Name]; values != nil {
				visit(values)
			}
		}
	})
}

// eachEquivalent visits the equivalent blocks whose sides are known.
func (p *pass) eachEquivalent(visit func(check *settings.Values, baseline, candidate *settings.Reader)) {
	p.eachCase(func(outline eval.Outline) {
		for _, check := range outline.Checks {
			if check.Block.Schema != schema.Equivalent {
				continue
			}
			baseline, candidate := settings.Get[*syntax.Block](check.Read(), "baseline"), settings.Get[*syntax.Block](check.Read(), "candidate")
			if baseline != nil && candidate != nil {
				visit(check, outline.Runs[baseline.Name].Read(), outline.Runs[candidate.Name].Read())
			}
		}
	})
}

// eachComparison visits those of them whose sides both take steps that the spec describes.
func (p *pass) eachComparison(visit func(check *syntax.Block, baseline, candidate *settings.Reader)) {
	p.eachEquivalent(func(check *settings.Values, baseline, candidate *settings.Reader) {
		if statesItsSteps(baseline) && statesItsSteps(candidate) {
			visit(check.Block, baseline, candidate)
		}
	})
}

// statesItsSteps is false for a run that only evaluates, and for a trainer of the user's that is left to choose its batches.
func statesItsSteps(run *settings.Reader) bool {
	return run.Value("max_steps") != 0 && (settings.TrainerOf(run) != settings.Command || run.Has("micro_batch_size"))
}
