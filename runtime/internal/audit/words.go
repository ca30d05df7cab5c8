package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

const namesListed = 3

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

func count(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}

// listed names the first few, and counts the rest.
func listed(names []string) string {
	if len(names) > namesListed+1 {
		names = append(slices.Clone(names[:namesListed]), fmt.Sprintf("%d more", len(names)-namesListed))
	}
	return english.WordSeries(names, "and")
}

// weightName starts with the model's class where a script has several.
func weightName(p *record.Process, number int) string {
	switch w := p.Weights[number]; {
	case w.Model < 0:
		return "a tensor of shape " + strings.ReplaceAll(fmt.Sprint(w.Shape), " ", ", ")
	case len(slices.Compact(slices.Clone(p.Models))) > 1:
		return p.Models[w.Model] + "." + w.Name
	default:
		return w.Name
	}
}

func weightNames(p *record.Process, numbers []int) string {
	names := make([]string, len(numbers))
	for i, number := range numbers {
		names[i] = weightName(p, number)
	}
	return listed(names)
}

// when names a step, and the rank if there are several.
func (s *step) when(rank int) string {
	if len(s.ranks) == 1 {
		return fmt.Sprintf("step %d", s.number)
	}
	return fmt.Sprintf("step %d on rank %d", s.number, rank)
}

func numbers(values []float64) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = fmt.Sprintf("%.4g", value)
	}
	if len(texts) > 6 {
		texts = append(texts[:6], "…")
	}
	return strings.Join(texts, ", ")
}
