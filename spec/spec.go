// Package spec reads trainspec's language. It turns files into cases, each of which gives
// the jobs to train and judges their results. It needs no runtime.
package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/eval"
	"github.com/trainspec/trainspec/spec/internal/lint"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// Options are what specs depend on, beside their text.
type Options struct {
	// Vars holds the values given for variables, as typed.
	Vars map[string]string
	// LookupEnv reads the values of variables, and HF_TOKEN. It may be nil.
	LookupEnv func(name string) (string, bool)
	// Environ holds the environment, as NAME=VALUE. Redact hides the values that are named like secrets.
	Environ []string
	// CheckModel says why the runtime cannot train the model in a local directory. Only Validate calls it, and it may be nil.
	CheckModel func(dir string) error
	// Device is called at most once, and only if an expression reads device.*. Where it is nil, the device is unknown.
	Device func() (Device, error)
	// PythonPackages does the same for python.packages.
	PythonPackages func() []string
}

// Plan is every case that some paths hold. It can be run unless its diagnostics have errors.
type Plan struct {
	Cases       []*Case
	Diagnostics Diagnostics
	// Sources holds the text of each file that was read, by the name that locations use.
	Sources map[string][]byte

	secrets *diag.Secrets
}

// Redact hides the values of sensitive variables, and of secrets in the environment, in every string that a pointer leads to.
// The plan's diagnostics are redacted already.
func (p *Plan) Redact(pointer any) {
	if p.secrets != nil {
		p.secrets.Redact(pointer)
	}
}

// Inputs lists the local models, data and checkpoints that any case names.
func (p *Plan) Inputs() []string {
	return lists.SortedSet(lists.FlatMap(p.Cases, func(c *Case) []string { return c.Inputs }))
}

// NewPlan makes a plan of cases that no file declares. They have no settings and no checks to evaluate.
// Redact also hides the secrets among the words of command.
func NewPlan(options Options, command []string, cases ...*Case) *Plan {
	secrets := options.inputs().Secrets
	secrets.AddCommand(command)
	return &Plan{Cases: cases, secrets: secrets}
}

// Load reads the suites at paths, and reports all their problems together. The error is the device's.
func Load(paths []string, options Options) (*Plan, error) {
	suites, diags := read(paths, options)
	inputs := options.inputs()
	// Finding the device may install a plugin, which a spec with a typo should not wait for.
	if options.Device != nil && eval.Reads(suites, "device") && !diags.List().HasErrors() {
		device, err := options.Device()
		if err != nil {
			return nil, err
		}
		inputs.Device = &device
	}
	if options.PythonPackages != nil && eval.Reads(suites, "python") {
		inputs.PythonPackages = append([]string{}, options.PythonPackages()...)
	}
	return newPlan(eval.Cases(suites, inputs, diags), diags, inputs.Secrets), nil
}

// Validate returns what Load would report, with the linter's warnings. It never asks for the device or for Python,
// and leaves variables that have no value unknown; what depends on either is not checked.
func Validate(paths []string, options Options) *Plan {
	suites, diags := read(paths, options)
	inputs := options.inputs()
	inputs.Draft = true
	cases := eval.Cases(suites, inputs, diags)
	lint.Check(suites, cases, diags)
	if options.CheckModel != nil {
		lint.CheckModels(cases, options.CheckModel, diags)
	}
	return newPlan(cases, diags, inputs.Secrets)
}

func (o Options) inputs() eval.Inputs {
	inputs := eval.Inputs{Vars: o.Vars, LookupEnv: o.LookupEnv, Secrets: &diag.Secrets{}}
	if o.LookupEnv != nil {
		token, _ := o.LookupEnv("HF_TOKEN")
		inputs.Secrets.Add(token)
	}
	for _, entry := range o.Environ {
		name, value, _ := strings.Cut(entry, "=")
		inputs.Secrets.AddVariable(name, value)
	}
	return inputs
}

func newPlan(cases []*Case, diags *diag.Collector, secrets *diag.Secrets) *Plan {
	plan := &Plan{Cases: cases, Diagnostics: diags.List(), Sources: diags.Sources, secrets: secrets}
	plan.Redact(&plan.Diagnostics)
	return plan
}

func read(paths []string, options Options) ([]*syntax.Suite, *diag.Collector) {
	diags := diag.NewCollector(diag.Sources{})
	var suites []*syntax.Suite
	var declared []string
	for _, target := range syntax.Discover(paths, diags) {
		suite := syntax.Load(target, nil, diags)
		suites, declared = append(suites, suite), append(declared, suite.Names.Names("var")...)
	}
	slices.Sort(declared)
	declared = slices.Compact(declared)
	incomplete := suites == nil || slices.ContainsFunc(suites, func(suite *syntax.Suite) bool { return suite.Incomplete })
	for _, name := range slices.Sorted(maps.Keys(options.Vars)) {
		if !slices.Contains(declared, name) && !incomplete {
			diags.Errorf(hcl.Range{}, fmt.Sprintf("Unknown variable %q", name), "--var sets it, but no suite declares it.%s", diag.Suggest(name, declared))
		}
	}
	return suites, diags
}
