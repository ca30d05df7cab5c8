// Package difference says where two runs part: in a step's samples, or in its gradients.
package difference

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
)

// Batches describes how two steps' samples differ, whatever their order and packing. It is empty if they do not.
func Batches(baseline, candidate []data.Row) string {
	ours, theirs := sorted(baseline), sorted(candidate)
	if len(ours) != len(theirs) {
		return fmt.Sprintf("the baseline has %d samples and the candidate %d", len(ours), len(theirs))
	}
	for i, a := range ours {
		if b := theirs[i]; !slices.Equal(a.IDs, b.IDs) {
			return describeTokens(ours, theirs)
		}
	}
	for i, a := range ours {
		if b := theirs[i]; !slices.Equal(a.Labels, b.Labels) {
			return fmt.Sprintf("the tokens are the same, but sample %d has other labels from position %d on (%d supervised tokens against %d)",
				a.Index, lists.CommonPrefixLen(a.Labels, b.Labels), a.Targets(), b.Targets())
		}
	}
	return ""
}

func sorted(rows []data.Row) []data.Sample {
	samples := slices.Concat(rows...)
	slices.SortFunc(samples, func(a, b data.Sample) int { return slices.Compare(a.IDs, b.IDs) })
	return samples
}

// describeTokens tells a sample that was tokenised otherwise from one that was not drawn at all.
func describeTokens(ours, theirs []data.Sample) string {
	for _, a := range ours {
		i := slices.IndexFunc(theirs, func(b data.Sample) bool { return b.Index == a.Index })
		if i < 0 {
			return fmt.Sprintf("they hold other samples: only the baseline has sample %d", a.Index)
		}
		if b := theirs[i]; !slices.Equal(a.IDs, b.IDs) {
			return fmt.Sprintf("sample %d has other tokens from position %d on (%d tokens against %d)", a.Index, lists.CommonPrefixLen(a.IDs, b.IDs), len(a.IDs), len(b.IDs))
		}
	}
	return ""
}
