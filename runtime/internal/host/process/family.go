package process

import (
	"slices"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/trainspec/trainspec/internal/lists"
)

// Family is the processes of a session, and those that they have started.
type Family struct {
	// Leader is the process that began the session.
	Leader int
}

// PIDs lists those that are alive.
func (f Family) PIDs() []int {
	return lists.Map(f.members(), func(s procfs.ProcStat) int { return s.PID })
}

// Signal signals one process, and reports whether that is of the family.
func (f Family) Signal(pid int, signal syscall.Signal) bool {
	return slices.Contains(f.PIDs(), pid) && syscall.Kill(pid, signal) == nil
}

// members finds none without /proc.
func (f Family) members() []procfs.ProcStat {
	table := processTable()
	members := lists.Filter(table, func(s procfs.ProcStat) bool { return s.Session == f.Leader })
	for next := 0; next < len(members); next++ {
		for _, s := range table {
			if s.PPID == members[next].PID && !slices.Contains(members, s) {
				members = append(members, s)
			}
		}
	}
	return members
}

// groups lists the members' process groups, since launchers such as torchrun give each worker its own.
func (f Family) groups() []int {
	groups := lists.Map(f.members(), func(s procfs.ProcStat) int { return s.PGRP })
	return lists.SortedSet(append(groups, f.Leader))
}

func hasVariable(pid int, entry string) bool {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	environment, _ := p.Environ() // empty for another user's
	return slices.Contains(environment, entry)
}

// processTable lists the live processes, less those of groups 0 and 1: signalling those would reach far more than a group.
func processTable() (table []procfs.ProcStat) {
	processes, _ := procfs.AllProcs()
	for _, p := range processes {
		if s, err := p.Stat(); err == nil && s.State != "Z" && s.PGRP > 1 {
			table = append(table, s)
		}
	}
	return table
}
