package audit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/hosts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
)

func describeRanks(r *facts.Run) (lines []string) {
	if facts.SplitModel(r) == "" || len(r.Lead.Mesh.Context) > 0 {
		lines = append(lines, describeMesh(r))
	}
	seen, hostOf := r.RanksSeen(), map[int]string{}
	for _, p := range lists.Filter(r.Processes(), func(p *record.Process) bool { return p.Launch != nil }) {
		maps.Copy(hostOf, p.Launch.Hosts)
	}
	if names := slices.Compact(slices.Sorted(maps.Values(hostOf))); len(seen) == r.Lead.WorldSize && len(names) > 1 {
		lines = append(lines, "hosts: "+words.Listed(names))
	} else if len(seen) < r.Lead.WorldSize {
		lines = append(lines, fmt.Sprintf("ranks: of %d, only %s took steps in view. %s", r.Lead.WorldSize, hosts.Ranks(seen), describeMissing(r.Lead.WorldSize, seen, hostOf)))
	}
	return lines
}

// describeMissing can name the host of a rank that is watched, under an audit that has not reported here.
func describeMissing(worldSize int, seen []int, hostOf map[int]string) string {
	byHost := map[string][]int{}
	for rank := range worldSize {
		if !slices.Contains(seen, rank) {
			byHost[hostOf[rank]] = append(byHost[hostOf[rank]], rank)
		}
	}
	missing := lists.Map(words.SortedKeys(byHost), func(host string) string {
		if host == "" {
			return hosts.Ranks(byHost[host])
		}
		return fmt.Sprintf("%s (%s)", host, hosts.Ranks(byHost[host]))
	})
	return fmt.Sprintf("Nothing came from %s. Run trainspec on every host, with one --out that they share", words.Listed(missing))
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
