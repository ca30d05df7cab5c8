package eval

import (
	"fmt"
	"math"

	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec/internal/funcs"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/settings"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

const maxDatasets = 1000

// datasetEntry is an element of a run's list of datasets. Its weight is 0 where they are joined, not mixed.
type datasetEntry struct {
	block  *syntax.Block
	weight float64
}

func (s *scope) decodeDatasets(attr *syntax.Attr, list cty.Value) any {
	refusal := &settings.Refusal{Want: fmt.Sprintf("a dataset, or a list of 1 to %d", maxDatasets)}
	var entries []datasetEntry
	for i, element := range list.AsValueSlice() {
		entry := decodeDatasetEntry(element)
		if entry.block == nil || entry.block.Schema != schema.Dataset {
			refusal.Hint = fmt.Sprintf(" Element %d is neither dataset.NAME nor { dataset = dataset.NAME, weight = A NUMBER ABOVE 0 }.", i+1)
		} else if entries = append(entries, entry); (entry.weight > 0) != (entries[0].weight > 0) {
			refusal.Hint = " Give a weight to all of them, or to none."
		}
	}
	switch {
	case refusal.Hint != "" || len(entries) == 0 || len(entries) > maxDatasets:
		s.refuse(attr, list, refusal)
		return settings.Unknown{Fingerprint: s.fingerprint(attr)}
	case len(entries) == 1:
		return entries[0].block
	}
	return entries
}

// decodeDatasetEntry gives no block for a malformed entry.
func decodeDatasetEntry(value cty.Value) datasetEntry {
	if block := referent(value); block != nil || value.IsNull() || !value.Type().IsObjectType() {
		return datasetEntry{block: block}
	}
	if value.LengthInt() != 2 || !value.Type().HasAttribute("dataset") || !value.Type().HasAttribute("weight") {
		return datasetEntry{}
	}
	weight := value.GetAttr("weight")
	if weight.IsNull() || weight.Type() != cty.Number || funcs.Float(weight) <= 0 || math.IsInf(funcs.Float(weight), 0) {
		return datasetEntry{}
	}
	return datasetEntry{referent(value.GetAttr("dataset")), funcs.Float(weight)}
}

func (s *scope) combine(entries []datasetEntry) *settings.Values {
	parts := lists.Map(entries, func(entry datasetEntry) *settings.Values { return s.input(entry.block).Weighted(entry.weight) })
	parts[0].Repeated = parts[1:]
	return parts[0]
}
