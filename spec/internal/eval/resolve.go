package eval

import (
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/settings"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// resolve evaluates a block's settings through extends, and applies its rules. It is nil for a disabled block.
func (s *scope) resolve(block *syntax.Block) *settings.Values {
	layers, whole := s.lineage(block)
	values := s.merge(layers)
	if values == nil {
		return nil
	}
	values.Partial = values.Partial || !whole
	for _, metrics := range block.Children(schema.Metrics) {
		values.Repeated = append(values.Repeated, s.merge([]*syntax.Block{metrics}))
	}
	if block.Schema == schema.Run {
		s.completeRun(values)
	}
	values.Check(s.diags)
	return values
}

// completeRun moves a repeated run to this scope's seed, and then evaluates the trainer block that may read it.
func (s *scope) completeRun(run *settings.Values) {
	r := run.Read()
	if s.replica > 0 && s.replica < r.Int("repeat") {
		run.Stated["seed"] = settings.Setting{Value: r.Int("seed") + s.replica, Attr: run.Stated["repeat"].Attr}
	}
	if trainer := settings.Get[*syntax.Block](r, "trainer"); trainer != nil {
		run.Nested["trainer"] = s.trainer(trainer, jobValue(run))
	}
}

const maxAncestors = 100

// lineage lists a block and then what it extends. It is not whole if an ancestor cannot be told.
func (s *scope) lineage(block *syntax.Block) (layers []*syntax.Block, whole bool) {
	for {
		layers = append(layers, block)
		extends := block.Attr("extends")
		if extends == nil || s.setting(extends).Value == nil {
			return layers, true
		}
		parent, known := s.setting(extends).Value.(*syntax.Block)
		if !known {
			return layers, false
		}
		if start := slices.Index(layers, parent); start >= 0 {
			s.reportCycle(layers[start:], "Cycle in extends", "extends")
			return layers, false
		}
		if block = parent; len(layers) == maxAncestors+1 {
			// Every descendant would say the same.
			if summary := "Too long a chain of extends"; !s.diags.Has(summary) {
				s.diags.Errorf(layers[0].Header, summary, "A run or recipe may have %d ancestors.", maxAncestors)
			}
			return layers, false
		}
	}
}

// reportCycle reports once, at the cycle's first declaration, wherever the cycle was entered.
func (s *scope) reportCycle(cycle []*syntax.Block, summary, verb string) {
	first := slices.Index(cycle, slices.MinFunc(cycle, func(a, b *syntax.Block) int { return strings.Compare(a.Address(), b.Address()) }))
	names := lists.Map(slices.Concat(cycle[first+1:], cycle[:first+1]), (*syntax.Block).Address)
	s.diags.Errorf(cycle[first].Header, summary, "%s %s %s.", cycle[first].Address(), verb, strings.Join(names, ", which "+verb+" "))
}

// merge takes each attribute from the first layer that states it. Only those are evaluated,
// and none of a disabled block: `r = case.rank` may be 0 where `enabled` is false.
func (s *scope) merge(layers []*syntax.Block) *settings.Values {
	values := &settings.Values{Block: layers[0], Stated: map[string]settings.Setting{}, Nested: map[string]*settings.Values{}}
	attrs := map[string]*syntax.Attr{}
	for _, layer := range slices.Backward(layers) {
		values.Partial = values.Partial || layer.Broken
		for _, attr := range layer.Attrs {
			attrs[attr.Name] = attr
		}
	}
	if enabled := attrs["enabled"]; enabled != nil && s.setting(enabled).Value == false {
		return nil
	}
	for _, kind := range values.Block.Schema.Attrs {
		if attr := attrs[kind.Name]; attr != nil && s.setting(attr).Value != nil {
			values.Stated[kind.Name] = s.setting(attr)
			if input, ok := s.setting(attr).Value.(*syntax.Block); ok && kind.Input() != nil {
				values.Nested[kind.Name] = s.input(input)
			} else if entries, ok := s.setting(attr).Value.([]datasetEntry); ok {
				values.Nested[kind.Name] = s.combine(entries)
			}
		}
	}
	if values.Block.Schema == schema.Run || values.Block.Schema == schema.Recipe {
		s.mergeNested(values, layers)
	}
	return values
}

func (s *scope) mergeNested(values *settings.Values, layers []*syntax.Block) {
	for _, kind := range values.Block.Schema.Blocks {
		inner := lists.FlatMap(layers, func(layer *syntax.Block) []*syntax.Block { return layer.Children(kind) })
		if inner == nil {
			continue
		}
		if nested := s.merge(inner); nested != nil {
			values.Nested[kind.Name] = nested
		}
	}
}

// input resolves a model or a dataset, once for all the runs that use it.
func (s *scope) input(block *syntax.Block) *settings.Values {
	s = s.owner(block.Range)
	if s.inputs[block] == nil {
		s.inputs[block] = s.resolve(block)
	}
	return s.inputs[block]
}

// inOrder visits each block after those that it needs, and reports cycles. Blocks in a cycle are still visited.
func (s *scope) inOrder(blocks []*syntax.Block, needs func(*syntax.Block) []*syntax.Block, cycleSummary string, visit func(*syntax.Block)) {
	var path []*syntax.Block
	finished := map[*syntax.Block]bool{} // false while a block is on the path
	var walk func(block *syntax.Block)
	walk = func(block *syntax.Block) {
		if done, entered := finished[block]; entered {
			if !done {
				s.reportCycle(path[slices.Index(path, block):], cycleSummary, "reads")
			}
			return
		}
		finished[block], path = false, append(path, block)
		for _, needed := range needs(block) {
			walk(needed)
		}
		finished[block], path = true, path[:len(path)-1]
		visit(block)
	}
	for _, block := range blocks {
		walk(block)
	}
}
