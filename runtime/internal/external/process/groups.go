package process

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// status is a line of the system's process table.
type status struct{ pid, parent, group, session int }

// groupsUnder lists the process groups of a session leader and of what it started, since
// launchers such as torchrun give each worker its own. Without /proc it knows only the leader's.
func groupsUnder(leader int) []int {
	table := processTable()
	groups, members := []int{leader}, []int{leader}
	for next := 0; next < len(members); next++ {
		for _, s := range table {
			if (s.parent == members[next] || s.session == leader) && !slices.Contains(members, s.pid) {
				members, groups = append(members, s.pid), append(groups, s.group)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(groups)))
}

func processTable() (table []status) {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		line, _ := os.ReadFile(path) // empty if the process has just ended
		var s status
		var state string
		s.pid, _ = strconv.Atoi(filepath.Base(filepath.Dir(path)))
		afterName := line[bytes.LastIndexByte(line, ')')+1:]
		// Signalling group 0 or 1 would reach far more than a group.
		if _, err := fmt.Sscan(string(afterName), &state, &s.parent, &s.group, &s.session); err == nil && s.group > 1 {
			table = append(table, s)
		}
	}
	return table
}
