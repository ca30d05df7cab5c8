package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/trainspec/trainspec/spec"
)

// Merge joins the reports of shards. A missing shard or a repeated case becomes an error of the result,
// so that a job that died cannot pass for one that had nothing to report.
func Merge(parts []*Report) *Report {
	merged := &Report{FormatVersion: FormatVersion, Cases: []*Case{}, Sources: map[string]string{}}
	for _, part := range parts {
		merged.Device = cmp.Or(merged.Device, part.Device)
		merged.Seconds += part.Seconds
		merged.Interrupted = merged.Interrupted || part.Interrupted
		merged.Cases = append(merged.Cases, part.Cases...)
		maps.Copy(merged.Sources, part.Sources)
		for _, d := range part.Diagnostics {
			if !slices.ContainsFunc(merged.Diagnostics, func(seen spec.Diagnostic) bool { return seen.Text(false) == d.Text(false) }) {
				merged.Diagnostics = append(merged.Diagnostics, d)
			}
		}
	}
	slices.SortStableFunc(merged.Cases, func(a, b *Case) int { return cmp.Compare(a.Index, b.Index) })
	if problem := cmp.Or(gapInShards(parts), repeatedCase(merged.Cases)); problem != "" {
		merged.Diagnostics = append(merged.Diagnostics, spec.Diagnostic{Severity: spec.Error, Summary: "The reports do not add up", Detail: problem})
	}
	return merged
}

func gapInShards(parts []*Report) string {
	count, present := 0, map[int]bool{}
	for _, part := range parts {
		if part.Shard == nil {
			continue
		}
		if count != 0 && count != part.Shard.Count {
			return fmt.Sprintf("Some come from a split into %d shards, and some from one into %d.", count, part.Shard.Count)
		}
		count, present[part.Shard.Index] = part.Shard.Count, true
	}
	for index := 1; index <= count; index++ {
		if !present[index] {
			return fmt.Sprintf("Shard %d/%d is missing.", index, count)
		}
	}
	return ""
}

func repeatedCase(cases []*Case) string {
	seen := map[[2]string]bool{}
	for _, c := range cases {
		id := [2]string{c.Suite, c.Name}
		if seen[id] {
			return fmt.Sprintf("The case %s of %s is in more than one.", c.Name, c.Suite)
		}
		seen[id] = true
	}
	return ""
}
