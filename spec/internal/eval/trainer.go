package eval

import (
	"encoding/json"
	"maps"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/settings"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// trainer evaluates a trainer block for one job.
func (s *scope) trainer(block *syntax.Block, job cty.Value) *settings.Values {
	suite := s.owner(block.Range)
	inner := newScope(maps.Clone(suite.roots), suite.shared, s.diags)
	inner.roots["job"] = job
	values := inner.resolve(block)
	for name, value := range settings.Get[map[string]string](values.Read(), "env") {
		s.secrets.AddVariable(name, value)
	}
	s.secrets.AddCommand(settings.Get[[]string](values.Read(), "command"))
	return values
}

// jobValue is what a trainer block reads as job.*.
func jobValue(run *settings.Values) cty.Value {
	if !run.Whole() {
		return cty.DynamicVal
	}
	r, encoded := run.Read(), run.Encode()
	if encoded["parallel"] == nil {
		encoded["parallel"] = settings.OneRank(r)
	}
	if encoded["params"] == nil {
		encoded["params"] = json.RawMessage("{}")
	}
	encoded["world_size"] = r.Int("parallel.data") * r.Int("parallel.sequence")
	if !r.Sure() {
		encoded["world_size"] = settings.Unknown{}
	}
	for _, p := range schema.Placeholders {
		encoded[p.Name] = p.Text()
	}
	return fieldsValue(schema.Job, encoded)
}

func fieldsValue(fields []schema.Field, encoded map[string]any) cty.Value {
	attrs := map[string]cty.Value{}
	for _, field := range fields {
		switch value := encoded[field.Name].(type) {
		case map[string]any:
			attrs[field.Name] = fieldsValue(field.Fields, value)
		case settings.Unknown:
			attrs[field.Name] = cty.DynamicVal
		default:
			attrs[field.Name] = viaJSON(value)
		}
	}
	return cty.ObjectVal(attrs)
}

func viaJSON(plain any) cty.Value {
	var value ctyjson.SimpleJSONValue
	if text, err := json.Marshal(plain); err != nil || value.UnmarshalJSON(text) != nil {
		return cty.DynamicVal
	}
	return value.Value
}
