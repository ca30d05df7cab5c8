package eval

import (
	"encoding/json"
	"regexp"
	"slices"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/settings"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// Case is a test at one point of its matrix. Its methods are not safe for concurrent use.
type Case struct {
	// Suite is the directory, and Name the test's name with the case's axes, as in test[a=1,b=x].
	Suite, Test, Name string
	Axes              []Axis
	Location          *diag.Location
	Description       string
	Tags              []string
	// Timeout is 0 for none.
	Timeout    time.Duration
	Skipped    bool
	SkipReason string
	// Expects is nil unless the test expects an error.
	Expects *Expectation
	// Runs come after the runs whose results they read.
	Runs []Run
	// Inputs are the absolute paths of the local models, data and checkpoints that the runs name.
	Inputs []string

	test    *test
	point   point
	allowed []string
	outline Outline
	// flawed cases had errors, so their jobs say nothing about what was meant.
	flawed bool
}

// Run names a run of a case.
type Run struct {
	Name     string
	Location *diag.Location
}

// Expectation is an expect_error block.
type Expectation struct {
	Pattern  *regexp.Regexp
	Location *diag.Location
}

// Allows reports whether the test waives a default guard.
func (c *Case) Allows(guard string) bool { return slices.Contains(c.allowed, guard) }

// Job gives a run's settings as the runtime's job in JSON, or says why they are refused.
// finished holds the results of the runs before it.
func (c *Case) Job(run string, finished Results) (json.RawMessage, diag.List) {
	s := c.scopeAfter(finished)
	values := s.resolve(c.outline.Runs[run].Block)
	s.requireKnown(values)
	encoded, err := json.Marshal(values.Encode())
	if err != nil {
		s.diags.Errorf(values.Block.Header, "Cannot encode the job", "%v.", err)
	}
	return encoded, s.diags.List()
}

func (c *Case) scopeAfter(finished Results) *scope {
	diags := diag.NewCollector(c.test.base.diags.Sources)
	s := c.test.scope(c.point, func(run *syntax.Block) map[string]cty.Value {
		if finished[run.Name] == nil {
			return awaitedResults
		}
		results, err := decodeResults(schema.Results, finished[run.Name])
		if err != nil {
			diags.Errorf(run.Header, "Cannot read the run's results", "%v.", err)
			return awaitedResults
		}
		return results
	}, diags)
	s.judging = true
	return s
}

// requireKnown reports what is still unknown, unless an error explains it already.
func (s *scope) requireKnown(values *settings.Values) {
	for setting := range values.All() {
		if !setting.Known() && !s.diags.List().HasErrors() {
			s.diags.Add(setting.Attr.Expr.Range(), diag.Diagnostic{
				Severity: diag.Error, Summary: "Undefined " + setting.Attr.Name, Values: s.explain(setting.Attr),
				Detail: "The value depends on a NaN, or on a run that has not finished.",
			})
		}
	}
}
