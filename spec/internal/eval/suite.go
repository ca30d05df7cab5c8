package eval

import (
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/funcs"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// Inputs are what a suite's values depend on, beside its text.
type Inputs struct {
	Vars      map[string]string
	LookupEnv func(name string) (string, bool)
	// Device and PythonPackages are unknown if they are nil.
	Device         *Device
	PythonPackages []string
	// Secrets collects the values of sensitive variables.
	Secrets *diag.Secrets
	// Draft leaves a variable that has no value unknown, in place of an error.
	Draft bool

	// envName is the env of the variable that is being evaluated.
	envName string
}

// Cases evaluates suites and expands their tests, reporting every problem that shows before anything trains.
func Cases(suites []*syntax.Suite, inputs Inputs, diags *diag.Collector) []*Case {
	// Suites share nothing but their secrets, so they are evaluated side by side.
	cases, found := make([][]*Case, len(suites)), make([]*diag.Collector, len(suites))
	var group sync.WaitGroup
	for i, suite := range suites {
		found[i] = diag.NewCollector(diags.Sources)
		group.Go(func() { cases[i] = suiteCases(suite, inputs, found[i]) })
	}
	group.Wait()
	for _, collector := range found {
		diags.Take(collector, func(hcl.Range, diag.Diagnostic) bool { return true })
	}
	return slices.Concat(cases...)
}

func suiteCases(suite *syntax.Suite, inputs Inputs, diags *diag.Collector) []*Case {
	s := newScope(map[string]cty.Value{"device": deviceValue(inputs.Device), "python": pythonValue(inputs.PythonPackages)}, &shared{functions: map[string]funcs.Table{}, secrets: inputs.Secrets, draft: inputs.Draft}, diags)
	s.declareReferences(suite.Names)

	variables := map[string]cty.Value{}
	for _, block := range suite.Names.Sorted("var") {
		variables[block.Name] = s.variable(block, inputs)
	}
	s.roots["var"] = cty.ObjectVal(variables)
	s.declareLocals(suite.Names)

	for _, block := range suite.Names.Sorted("var") {
		s.validateVariable(block)
	}
	for _, block := range slices.Concat(suite.Names.Sorted("model"), suite.Names.Sorted("dataset")) {
		s.input(block)
	}
	for _, block := range suite.Names.Sorted("recipe") {
		s.resolve(block)
	}

	for _, block := range suite.Names.Sorted("trainer") {
		s.trainer(block, cty.DynamicVal)
	}

	var cases []*Case
	for _, block := range suite.Tests {
		t := &test{block: block, references: map[foreseenRun]cty.Value{}, decoded: map[*syntax.Block]decodedRun{}, suiteName: filepath.ToSlash(suite.Dir), base: newScope(maps.Clone(s.roots), s.shared, diags)}
		t.base.suite, t.base.test = s, block
		t.base.declareReferences(suite.Names.Within(block))
		cases = append(cases, t.cases()...)
	}
	return cases
}

func (s *scope) declareReferences(names syntax.Namespace) {
	for _, root := range schema.Roots {
		if root.Opaque {
			references := map[string]cty.Value{}
			for name, block := range names[root.Name] {
				references[name] = reference(block, noResults)
			}
			s.roots[root.Name] = cty.ObjectVal(references)
		}
	}
}

func (s *scope) declareLocals(names syntax.Namespace) {
	locals := map[string]cty.Value{}
	needs := func(local *syntax.Block) []*syntax.Block {
		return lists.FlatMap(lists.Filter(local.Attrs[0].Refs, func(ref syntax.Ref) bool { return ref.Root() == "local" }), names.Reachable)
	}
	s.inOrder(names.Sorted("local"), needs, "Cycle in locals", func(local *syntax.Block) {
		visible := map[string]cty.Value{}
		for _, other := range needs(local) {
			value, done := locals[other.Name]
			if !done {
				value = cty.DynamicVal
			}
			visible[other.Name] = value
		}
		s.roots["local"] = cty.ObjectVal(visible)
		if locals[local.Name] = s.value(local.Attrs[0]); isTooLarge(locals[local.Name]) {
			s.diags.Errorf(local.Attrs[0].Range, "The value is too large", "A local may hold %d values, counting each 16 bytes of text as one.", maxLocalSize)
			locals[local.Name] = cty.DynamicVal
		}
		if s.readsSecret(local.Attrs[0].Expr) {
			s.sensitive = append(s.sensitive, local)
		}
	})
	s.roots["local"] = cty.ObjectVal(locals)
}

// maxLocalSize keeps locals that each double the last from filling the memory.
const maxLocalSize = 5_000_000

func isTooLarge(value cty.Value) bool {
	left := maxLocalSize
	var fits func(cty.Value) bool
	fits = func(value cty.Value) bool {
		switch left--; {
		case !value.IsKnown() || value.IsNull():
		case value.Type() == cty.String:
			left -= len(value.AsString()) / 16
		case value.CanIterateElements():
			value.ForEachElement(func(_, element cty.Value) bool { return !fits(element) })
		}
		return left >= 0
	}
	return !fits(value)
}
