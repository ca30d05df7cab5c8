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
	ATol                float64
	// RTol and Drift are nil for their defaults.
	RTol, Drift *float64
}

// Assertions judges the enabled assert blocks. It leaves out those that read a run that did not finish.
func (c *Case) Assertions(finished Results) ([]Assertion, diag.List) {
	var assertions []Assertion
	var problems diag.List
	for _, block := range c.judgeable(schema.Assert, finished) {
		s := c.scopeAfter(finished)
		values := s.resolve(block)
		if found := s.diags.List(); found != nil {
			problems = append(problems, found...)
		} else if values != nil {
			assertions = append(assertions, s.assertion(values))
		}
	}
	return assertions, problems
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

// Equivalences evaluates the enabled equivalent blocks. It leaves out those that read a run that did not finish.
func (c *Case) Equivalences(finished Results) ([]Equivalence, diag.List) {
	var equivalences []Equivalence
	var problems diag.List
	for _, block := range c.judgeable(schema.Equivalent, finished) {
		s := c.scopeAfter(finished)
		values := s.resolve(block)
		if values != nil {
			s.requireKnown(values)
		}
		if found := s.diags.List(); found != nil {
			problems = append(problems, found...)
		} else if values != nil {
			equivalences = append(equivalences, s.equivalence(values))
		}
	}
	return equivalences, problems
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
		Metrics:   r.Texts("metrics"), ATol: r.Float("atol"), RTol: optional("rtol"), Drift: optional("drift"),
	}
}

func (c *Case) judgeable(kind *schema.Block, finished Results) []*syntax.Block {
	unfinished := slices.DeleteFunc(c.test.block.Children(schema.Run), func(run *syntax.Block) bool { return finished[run.Name] != nil })
	return slices.DeleteFunc(c.test.block.Children(kind), func(check *syntax.Block) bool {
		return slices.ContainsFunc(unfinished, check.MayRead)
	})
}
