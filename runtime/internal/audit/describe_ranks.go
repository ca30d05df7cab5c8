package audit

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
)

func describeRanks(r *facts.Run) (lines []string) {
	if facts.SplitModel(r) == "" || len(r.Lead.Mesh.Context) > 0 {
		lines = append(lines, describeMesh(r))
	}
	if facts.AllRanks(r) != "" {
		seen := lists.Map(r.RanksSeen(), strconv.Itoa)
		lines = append(lines, fmt.Sprintf("ranks: of %d, only %s %s took steps in view. Audit the others on their own hosts", r.Lead.WorldSize, english.PluralWord(len(seen), "rank", ""), words.Listed(seen)))
	}
	return lines
}

func describeMesh(r *facts.Run) string {
	m := r.Lead.Mesh
	var axes []string
	add := func(size int, name string) {
		if size > 1 {
			axes = append(axes, fmt.Sprint(size, " ", name))
		}
	}
	add(len(m.Pipeline), "pipeline stages")
	add(r.Lead.WorldSize/max(1, len(m.Pipeline))/max(1, len(m.Context))/max(1, len(m.Tensor)), "data-parallel")
	add(len(m.Context), "context-parallel")
	add(len(m.Tensor), "tensor-parallel")
	line := fmt.Sprintf("mesh: %d ranks, as %s", r.Lead.WorldSize, strings.Join(axes, " × "))
	if m.Shards > 1 {
		line += fmt.Sprintf(", in %d shards under %s", m.Shards, r.Lead.Layout.Name)
	}
	return line
}
