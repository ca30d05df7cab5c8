package eval

import (
	"slices"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/settings"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// Assertion is an assert block, judged.
type Assertion struct {
	// Failure is nil if the condition holds.
	Failure *diag.Diagnostic
	// Curves are the results that the condition reads.
	Curves []Curve
}

// Equivalence is an equivalent block, ready to be judged.
type Equivalence struct {
	Location            *diag.Location
	Baseline, Candidate string
	Metrics             []string
	// The tolerances are nil for their defaults, which depend on the metric.
	RTol, ATol, Drift *float64
}

// Assertions judges the enabled assert blocks.
func (c *Case) Assertions(finished Results) ([]Assertion, diag.List) {
	return evaluateChecks(c, schema.Assert, finished, (*scope).assertion)
}

// Equivalences evaluates the enabled equivalent blocks.
func (c *Case) Equivalences(finished Results) ([]Equivalence, diag.List) {
	return evaluateChecks(c, schema.Equivalent, finished, (*scope).equivalence)
}

// evaluateChecks leaves out a check that has an error, or that reads a run that did not finish, and says so.
func evaluateChecks[T any](c *Case, kind *schema.Block, finished Results, build func(*scope, *settings.Values) T) ([]T, diag.List) {
	unfinished := slices.DeleteFunc(c.test.block.Children(schema.Run), func(run *syntax.Block) bool { return finished[run.Name] != nil })
	var checks []T
	var problems diag.List
	for _, block := range c.test.block.Children(kind) {
		s := c.scopeAfter(finished)
		values := s.resolve(block)
		switch {
		case values == nil:
			continue
		case slices.ContainsFunc(unfinished, block.MayReadResults):
			s.diags.Add(block.Header, diag.Diagnostic{Severity: diag.Warning, Summary: "Not checked", Detail: "It reads a run that did not finish."})
		case kind != schema.Assert: // where an unknown condition is a failure, not an error
			s.requireKnown(values)
		}
		if found := s.diags.List(); found != nil {
			problems = append(problems, found...)
		} else {
			checks = append(checks, build(s, values))
		}
	}
	return checks, problems
}

func (s *scope) assertion(values *settings.Values) Assertion {
	r, condition := values.Read(), values.Stated["condition"]
	assertion := Assertion{Curves: s.curves(condition.Attr)}
	if condition.Value == true {
		return assertion
	}
	assertion.Failure = &diag.Diagnostic{
		Severity: diag.Error, Summary: "Assertion failed", Detail: r.Text("error_message"),
		Location: s.diags.Sources.Locate(condition.Attr.Expr.Range()), Values: s.explain(condition.Attr),
	}
	if !condition.Known() {
		assertion.Failure.Summary = "Assertion depends on a NaN"
	}
	return assertion
}

func (s *scope) equivalence(values *settings.Values) Equivalence {
	r := values.Read()
	optional := func(name string) *float64 {
		if !r.Has(name) {
			return nil
		}
		return new(r.Float(name))
	}
	return Equivalence{
		Location:  s.diags.Sources.Locate(values.Block.Range),
		Baseline:  settings.Get[*syntax.Block](r, "baseline").Name,
		Candidate: settings.Get[*syntax.Block](r, "candidate").Name,
		Metrics:   r.Texts("metrics"), ATol: optional("atol"), RTol: optional("rtol"), Drift: optional("drift"),
	}
}
