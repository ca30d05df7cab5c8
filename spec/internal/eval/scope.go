// Package eval evaluates a suite: its variables and locals, the cases of its tests, their runs and their checks.
// It needs no runtime. What is not known yet, such as a run's results, is an unknown value.
package eval

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/funcs"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/settings"
	"github.com/trainspec/trainspec/spec/internal/syntax"
	"github.com/trainspec/trainspec/spec/internal/work"
)

// scope evaluates the attributes of the top level, or of one test in one case. Each is evaluated once.
type scope struct {
	// suite and test are nil at the top level.
	suite *scope
	test  *syntax.Block

	roots map[string]cty.Value
	*shared
	diags *diag.Collector
	// ctx stops a long evaluation.
	ctx context.Context
	// moved is as in funcs.Files.
	moved func(path string) string
	// replica is added to the seed of runs that repeat more often than that.
	replica int
	// judging is set once runs have finished. From then on an unknown number is a NaN.
	judging bool
	// unmeasured lists, by run, the results that its trainer did not give. They stay unknown.
	unmeasured map[string][]string

	settings map[*syntax.Attr]settings.Setting
	inputs   map[*syntax.Block]*settings.Values // models and datasets
}

// shared is common to all the scopes of a suite.
type shared struct {
	functions map[string]funcs.Table // by file
	// sensitive holds the sensitive variables, and the locals made from them.
	sensitive []*syntax.Block
	secrets   *diag.Secrets
	// draft is set while specs are only validated.
	draft bool
}

func newScope(roots map[string]cty.Value, common *shared, diags *diag.Collector) *scope {
	return &scope{
		roots: roots, shared: common, diags: diags, ctx: context.Background(),
		settings: map[*syntax.Attr]settings.Setting{},
		inputs:   map[*syntax.Block]*settings.Values{},
	}
}

// owner is the scope of the text at a range: a recipe sees the same names whichever test extends it.
func (s *scope) owner(at hcl.Range) *scope {
	if s.test != nil && !s.test.Range.Overlaps(at) {
		return s.suite
	}
	return s
}

func (s *scope) context(file string) *hcl.EvalContext {
	if s.functions[file] == nil {
		s.functions[file] = funcs.For(filepath.Dir(file))
	}
	functions := s.functions[file]
	if s.moved != nil {
		functions = maps.Clone(functions)
		maps.Copy(functions, funcs.Files(filepath.Dir(file), s.moved))
	}
	return &hcl.EvalContext{Variables: s.roots, Functions: functions}
}

// part evaluates a part of an attribute. It is unknown if that fails.
func (s *scope) part(expr hclsyntax.Expression) (value cty.Value, ok bool) {
	value, problems, err := work.Evaluate(s.ctx, expr, s.context(expr.Range().Filename))
	if err != nil || problems.HasErrors() {
		return cty.DynamicVal, false
	}
	return value, true
}

// value evaluates an attribute. After an error it is unknown, so that nothing further is said about it.
func (s *scope) value(attr *syntax.Attr) cty.Value {
	if attr.Broken {
		return cty.DynamicVal
	}
	value, problems, err := work.Evaluate(s.ctx, attr.Expr, s.context(attr.Range.Filename))
	switch {
	case err != nil && errors.Is(err, context.Cause(s.ctx)):
		s.diags.Errorf(attr.Expr.Range(), "Evaluation was stopped", "%v.", err)
		return value
	case err != nil:
		s.diags.Errorf(attr.Expr.Range(), "The expression takes too much work", "%v.", err)
		return value
	case !problems.HasErrors():
		s.keepDerivedSecrets(attr)
		return value
	}
	for _, problem := range problems {
		s.clarify(problem, attr)
	}
	s.diags.AddHCL(problems, s.explain(attr)...)
	return cty.DynamicVal
}

// setting evaluates and decodes an attribute. Its Value is nil for null.
func (s *scope) setting(attr *syntax.Attr) settings.Setting {
	s = s.owner(attr.Range)
	setting, done := s.settings[attr]
	if !done {
		setting = settings.Setting{Value: s.decode(attr), Attr: attr}
		s.settings[attr] = setting
	}
	return setting
}

func (s *scope) decode(attr *syntax.Attr) any {
	value := s.value(attr)
	block := referent(value)
	switch {
	case value.IsNull():
		return nil
	case block != nil && slices.Contains(attr.Schema.Targets, block.Schema.Name):
		return block
	case block == nil && !value.IsWhollyKnown() && !settings.MayFit(attr.Schema, value.Type()):
		s.diags.Errorf(attr.Expr.Range(), "Invalid "+attr.Name, "%s must be %s, but is a %s.", attr.Name, attr.Schema.Type, value.Type().FriendlyName())
	case block == nil && !value.IsWhollyKnown():
		return settings.Unknown{Fingerprint: s.fingerprint(attr), NotNull: value.Range().DefinitelyNotNull()}
	case attr.Schema.Input() == schema.Dataset && settings.IsList(value):
		return s.decodeDatasets(attr, value)
	case attr.Schema.Type == schema.Reference:
		s.refuse(attr, value, &settings.Refusal{Want: fmt.Sprintf("a reference such as %s.NAME", strings.Join(attr.Schema.Targets, ".NAME or "))})
	case block != nil:
		s.refuse(attr, value, &settings.Refusal{Want: string(attr.Schema.Type)})
	default:
		decoded, refusal := settings.Decode(attr, value)
		if refusal == nil {
			return decoded
		}
		s.refuse(attr, value, refusal)
	}
	return settings.Unknown{Fingerprint: s.fingerprint(attr)}
}

func (s *scope) refuse(attr *syntax.Attr, value cty.Value, refusal *settings.Refusal) {
	s.diags.Errorf(attr.Expr.Range(), "Invalid "+attr.Name, "%s must be %s, but is %s.%s", attr.Name, refusal.Want, s.showOf(attr.Expr, value), refusal.Hint)
}

// fingerprint tells apart the cases in which an unknown value may differ: those that differ on an axis that it reads.
func (s *scope) fingerprint(attr *syntax.Attr) string {
	fingerprint := attr.Range.String()
	for _, ref := range attr.Refs {
		if ref.Root() == "case" {
			value, _ := ref.Traversal.TraverseAbs(s.context(attr.Range.Filename)) // value reports the error
			fingerprint += render(value)
		}
	}
	return fingerprint
}
