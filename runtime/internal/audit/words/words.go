// Package words puts counts and lists into the words of a finding.
package words

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/trainspec/trainspec/internal/lists"
)

const NamesListed = 3

func SortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

func Count(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}

// Listed names the first few, and counts the rest.
func Listed(names []string) string {
	if len(names) > NamesListed+1 {
		names = append(slices.Clone(names[:NamesListed]), fmt.Sprintf("%d more", len(names)-NamesListed))
	}
	return english.WordSeries(names, "and")
}

func Numbers(values []float64) string {
	texts := lists.Map(values, func(value float64) string { return fmt.Sprintf("%.4g", value) })
	if len(texts) > 6 {
		texts = append(texts[:6], "…")
	}
	return strings.Join(texts, ", ")
}

func Sorted(keys []string) []string { return slices.Sorted(slices.Values(keys)) }

// Shape is written as in [2, 3].
func Shape(shape []int) string { return strings.ReplaceAll(fmt.Sprint(shape), " ", ", ") }
