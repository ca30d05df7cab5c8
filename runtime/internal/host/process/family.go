package process

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// status is a line of the system's process table.
type status struct{ pid, parent, group, session, ticks int }

// Family is the processes of a session, and those that they have started.
type Family struct {
	// Leader is the process that began the session.
	Leader int
}

// PIDs lists those that are alive.
func (f Family) PIDs() (pids []int) {
	for _, s := range f.members() {
		pids = append(pids, s.pid)
	}
	return pids
}

// Signal signals one process, and reports whether that is of the family.
func (f Family) Signal(pid int, signal syscall.Signal) bool {
	return slices.Contains(f.PIDs(), pid) && syscall.Kill(pid, signal) == nil
}

// members finds none without /proc.
func (f Family) members() (members []status) {
	table := processTable()
	for _, s := range table {
		if s.session == f.Leader {
			members = append(members, s)
		}
	}
	for next := 0; next < len(members); next++ {
		for _, s := range table {
			if s.parent == members[next].pid && !slices.Contains(members, s) {
				members = append(members, s)
			}
		}
	}
	return members
}

// groups lists the members' process groups, since launchers such as torchrun give each worker its own.
func (f Family) groups() []int {
	groups := []int{f.Leader}
	for _, s := range f.members() {
		groups = append(groups, s.group)
	}
	return slices.Compact(slices.Sorted(slices.Values(groups)))
}

func hasVariable(pid int, entry string) bool {
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)) // empty for another user's
	return slices.Contains(strings.Split(string(environment), "\x00"), entry)
}

func processTable() (table []status) {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		line, _ := os.ReadFile(path) // empty if the process has just ended
		fields := strings.Fields(string(line[bytes.LastIndexByte(line, ')')+1:]))
		if len(fields) < 13 || fields[0] == "Z" {
			continue
		}
		number := func(text string) int {
			n, _ := strconv.Atoi(text)
			return n
		}
		s := status{number(filepath.Base(filepath.Dir(path))), number(fields[1]), number(fields[2]), number(fields[3]), number(fields[11]) + number(fields[12])}
		// Signalling group 0 or 1 would reach far more than a group.
		if s.group > 1 {
			table = append(table, s)
		}
	}
	return table
}
