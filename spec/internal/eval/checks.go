package eval

import (
	"maps"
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
	Curves  []Curve
	Margins []Margin
}

// Comparison is what equivalent and snapshot blocks share.
type Comparison struct {
	Location *diag.Location
	Metrics  []string
	// The tolerances are nil for their defaults, which depend on the metric.
	RTol, ATol *float64
}

// Equivalence is an equivalent block, ready to be judged.
type Equivalence struct {
	Comparison
	Baseline, Candidate string
	Drift               *float64
	Tensors             bool
}

// Snapshot is a snapshot block, ready to be judged.
type Snapshot struct {
	Comparison
	Run, Key string
	// FailOn is "both", "lower" or "higher".
	FailOn string
}

// Probe is a probe block, whose verdict is among its run's results.
type Probe struct {
	Location  *diag.Location
	Kind, Run string
}

// Audit is an audit block, whose findings are among its run's results.
type Audit struct {
	Location       *diag.Location
	Run            string
	Allow, Require []string
	// Reasons are for those of Allow that have one.
	Reasons map[string]string
}

// Audits evaluates the enabled audit blocks.
func (c *Case) Audits(finished Results) ([]Audit, diag.List) {
	return evaluateChecks(c, schema.Audit, finished, func(s *scope, values *settings.Values) Audit {
		r := values.Read()
		check := Audit{Location: s.diags.Sources.Locate(values.Block.Header), Run: runName(r, "run"), Require: r.Texts("require")}
		if check.Reasons, _ = r.Value("allow").(map[string]string); check.Reasons != nil {
			check.Allow = slices.Sorted(maps.Keys(check.Reasons))
		} else {
			check.Allow = r.Texts("allow")
		}
		return check
	})
}

// Assertions judges the enabled assert blocks.
func (c *Case) Assertions(finished Results) ([]Assertion, diag.List) {
	return evaluateChecks(c, schema.Assert, finished, (*scope).assertion)
}

// Equivalences evaluates the enabled equivalent blocks.
func (c *Case) Equivalences(finished Results) ([]Equivalence, diag.List) {
	return evaluateChecks(c, schema.Equivalent, finished, func(s *scope, values *settings.Values) Equivalence {
		r := values.Read()
		return Equivalence{Comparison: s.comparison(values), Baseline: runName(r, "baseline"), Candidate: runName(r, "candidate"), Drift: optional(r, "drift"), Tensors: r.Bool("tensors")}
	})
}

// Snapshots evaluates the enabled snapshot blocks.
func (c *Case) Snapshots(finished Results) ([]Snapshot, diag.List) {
	return evaluateChecks(c, schema.Snapshot, finished, func(s *scope, values *settings.Values) Snapshot {
		r := values.Read()
		return Snapshot{Comparison: s.comparison(values), Run: runName(r, "run"), Key: r.Text("key"), FailOn: r.Text("fail_on")}
	})
}

// Probes evaluates the enabled probe blocks.
func (c *Case) Probes(finished Results) ([]Probe, diag.List) {
	return evaluateChecks(c, schema.Probe, finished, func(s *scope, values *settings.Values) Probe {
		return Probe{Location: s.diags.Sources.Locate(values.Block.Header), Kind: values.Block.Name, Run: runName(values.Read(), "run")}
	})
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
		case kind != schema.Assert:
			s.requireKnown(values)
		case values.Stated["condition"].Known():
			c.requireEvidence(s, values)
		default:
			// Otherwise a NaN is the cause, which is a failure and not an error.
			s.reportUnmeasured(block.Attr("condition"))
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
	condition := values.Stated["condition"]
	assertion := Assertion{Curves: s.curves(condition.Attr), Margins: s.margins(condition.Attr.Expr)}
	if condition.Value == true {
		return assertion
	}
	assertion.Failure = &diag.Diagnostic{
		Severity: diag.Error, Summary: "Assertion failed", Detail: s.message(values, "error_message"),
		Location: s.diags.Sources.Locate(condition.Attr.Expr.Range()), Values: s.explain(condition.Attr),
	}
	if !condition.Known() {
		assertion.Failure.Summary = "Assertion depends on a NaN or a missing value"
	}
	return assertion
}

func (s *scope) comparison(values *settings.Values) Comparison {
	r := values.Read()
	return Comparison{Location: s.diags.Sources.Locate(values.Block.Range), Metrics: r.Texts("metrics"), RTol: optional(r, "rtol"), ATol: optional(r, "atol")}
}

func runName(r *settings.Reader, attr string) string {
	return settings.Get[*syntax.Block](r, attr).Name
}

func optional(r *settings.Reader, attr string) *float64 {
	if !r.Has(attr) {
		return nil
	}
	return new(r.Float(attr))
}
