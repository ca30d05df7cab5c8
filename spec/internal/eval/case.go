package eval

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"time"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/settings"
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
	// Seeds is the highest repeat of the runs, and so the number of replicas.
	Seeds int
	// Inputs are the absolute paths of the local models, data and checkpoints that the runs name.
	Inputs  []string
	Outline Outline

	test    *test
	point   point
	allowed []string
	probes  map[string][]string // by run
	against map[string]string   // by run
	// flawed cases had errors, so their jobs say nothing about what was meant.
	flawed bool
	// ctx is nil unless Until has set it.
	ctx context.Context
	// moved is nil unless Seeing has set it.
	moved func(path string) string
}

// Until is the same case, with evaluations that stop when ctx ends.
func (c *Case) Until(ctx context.Context) *Case {
	bounded := *c
	bounded.ctx = ctx
	return &bounded
}

// Seeing is the same case, in which a file is read where moved says. It gives "" for one that is gone.
func (c *Case) Seeing(moved func(path string) string) *Case {
	seeing := *c
	seeing.moved = moved
	return &seeing
}

// Run names a run of a case.
type Run struct {
	Name     string
	Location *diag.Location
	// Native is false for a run of an external trainer.
	Native bool
	// Alone is set if its trainer must have the machine to itself.
	Alone bool
	// Unpassed lists the settings that the run states, but that its trainer block never reads.
	Unpassed []string
}

// Expectation is an expect_error block.
type Expectation struct {
	Pattern  *regexp.Regexp
	Location *diag.Location
}

// Allows reports whether the test waives a default guard.
func (c *Case) Allows(guard string) bool { return slices.Contains(c.allowed, guard) }

// Job gives a run's settings as the runtime's job in JSON, or says why they are refused.
// finished holds the results of the runs before it. Replicas count from 0: a run that repeats adds replica to its seed.
func (c *Case) Job(run string, replica int, finished Results) (json.RawMessage, diag.List) {
	s := c.scopeAfter(finished)
	s.replica = replica
	values := s.resolve(c.Outline.Runs[run].Block)
	s.requireKnown(values)
	job := values.Encode()
	delete(job, "repeat")
	job["probes"] = c.probes[run]
	if replica == 0 { // the others have other seeds
		job["against"] = c.against[run]
	}
	encoded, err := json.Marshal(job)
	if err != nil {
		s.diags.Errorf(values.Block.Header, "Cannot encode the job", "%v.", err)
	}
	return encoded, s.diags.List()
}

// requireKnown reports what is still unknown, unless an error explains it already.
func (s *scope) requireKnown(values *settings.Values) {
	for setting := range values.All() {
		if !setting.Known() {
			s.reportUnmeasured(setting.Attr)
		}
		if !setting.Known() && !s.diags.List().HasErrors() {
			s.diags.Add(setting.Attr.Expr.Range(), diag.Diagnostic{
				Severity: diag.Error, Summary: "Undefined " + setting.Attr.Name, Values: s.explain(setting.Attr),
				Detail: "The value depends on a NaN, or on a run that has not finished.",
			})
		}
	}
}
