package eval

import (
	"cmp"
	"fmt"

	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

const variableEnvPrefix = "TRAINSPEC_VAR_"

func (s *scope) variable(block *syntax.Block, inputs Inputs) cty.Value {
	if description := block.Attr("description"); description != nil {
		s.setting(description)
	}
	if env := block.Attr("env"); env != nil {
		inputs.envName, _ = s.setting(env).Value.(string)
	}
	value := s.variableValue(block, inputs)
	if sensitive := block.Attr("sensitive"); sensitive != nil && s.setting(sensitive).Value != false {
		s.sensitive = append(s.sensitive, block)
		// The given text and the default show in reports even where they are refused or unused.
		given, _, _ := inputs.variable(block.Name)
		inputs.Secrets.Add(given)
		keepSecret(value, inputs.Secrets)
		if fallback := block.Attr("default"); fallback != nil {
			keepSecret(s.value(fallback), inputs.Secrets)
		}
	}
	return value
}

func (s *scope) variableValue(block *syntax.Block, inputs Inputs) cty.Value {
	ty, value := s.variableType(block), cty.NilVal
	fallback := block.Attr("default")
	if fallback != nil {
		value = s.conform(block, s.value(fallback), ty, "The default")
	}
	if text, origin, given := inputs.variable(block.Name); given {
		// Without a type, the default tells whether "4" is meant as a string.
		literal := ty == cty.String || ty == cty.DynamicPseudoType && (fallback == nil || value.IsNull() || value.Type() == cty.String)
		return s.conform(block, s.parseGiven(block, text, origin, literal), ty, origin)
	}
	if fallback != nil {
		return value
	}
	if !block.Broken && !inputs.Draft {
		s.diags.Errorf(block.Header, "Variable has no value", "Give it a default, pass --var %[1]s=VALUE, or set %s.", block.Name, cmp.Or(inputs.envName, variableEnvPrefix+block.Name))
	}
	return cty.UnknownVal(ty)
}

func (in Inputs) variable(name string) (text, origin string, given bool) {
	if text, given = in.Vars[name]; given {
		return text, fmt.Sprintf("The value of --var %s", name), true
	}
	for _, variable := range []string{variableEnvPrefix + name, in.envName} {
		if in.LookupEnv != nil && variable != "" {
			if text, given = in.LookupEnv(variable); given {
				return text, "The value of " + variable, true
			}
		}
	}
	return "", "", false
}

func (s *scope) variableType(block *syntax.Block) cty.Type {
	attr := block.Attr("type")
	if attr == nil || attr.Broken {
		return cty.DynamicPseudoType
	}
	ty, problems := typeexpr.TypeConstraint(attr.Expr)
	s.diags.AddHCL(problems)
	return ty
}

func (s *scope) parseGiven(block *syntax.Block, text, origin string, literal bool) cty.Value {
	if literal {
		return cty.StringVal(text)
	}
	expr, problems := syntax.ParseValue(text)
	if !problems.HasErrors() {
		if value, problems := expr.Value(nil); !problems.HasErrors() {
			return value
		}
	}
	s.diags.Errorf(block.Header, "Invalid value for variable", `%s, %q, is not a literal such as 4, true or ["a", "b"].`, origin, text)
	return cty.DynamicVal
}

func (s *scope) conform(block *syntax.Block, value cty.Value, ty cty.Type, origin string) cty.Value {
	converted, err := convert.Convert(value, ty)
	if err != nil {
		s.diags.Errorf(block.Header, "Invalid value for variable", "%s does not fit the type %s: %v.", origin, typeexpr.TypeString(ty), err)
		return cty.UnknownVal(ty)
	}
	return converted
}

func (s *scope) validateVariable(block *syntax.Block) {
	for _, validation := range block.Blocks {
		r := s.resolve(validation).Read()
		if r.Value("condition") == false {
			condition := validation.Attr("condition")
			s.diags.Add(condition.Expr.Range(), diag.Diagnostic{
				Severity: diag.Error, Summary: "Invalid value for variable", Values: s.explain(condition),
				Detail: cmp.Or(r.Text("error_message"), "The variable's validation refuses it."),
			})
		}
	}
}
