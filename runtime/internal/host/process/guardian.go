package process

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const guardianVariable, tagVariable = "TRAINSPEC_GUARDIAN", "TRAINSPEC_COMMAND_ID"

// A guardian is this executable started again, and is taken over before main runs.
func init() {
	if os.Getenv(guardianVariable) != "" {
		guard(os.Stdin)
		os.Exit(0)
	}
}

// guardian ends a command if this process dies without doing so, as under SIGKILL. It sees its input close.
type guardian struct {
	command *exec.Cmd
	input   io.WriteCloser
}

// commandID is what a guardian needs to find a command's processes.
type commandID struct {
	// PID is 0 until the command has started. Tag, an entry of its environment, finds it meanwhile.
	PID int
	Tag string
}

// session is 0 if the command never started.
func (id commandID) session() int {
	if id.PID != 0 || id.Tag == "" {
		return id.PID
	}
	time.Sleep(100 * time.Millisecond) // a program that is still loading shows no environment
	for _, s := range processTable() {
		if hasVariable(s.PID, id.Tag) && !hasVariable(s.PPID, id.Tag) {
			return s.Session
		}
	}
	return 0
}

func startGuardian() (*guardian, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	g := &guardian{command: exec.Command(executable)}
	g.command.Env = []string{guardianVariable + "=1"}
	// In a session of its own, it outlives a signal to this process's group.
	g.command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if g.input, err = g.command.StdinPipe(); err == nil {
		err = g.command.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting the process that would clean up after it: %w", err)
	}
	return g, nil
}

func (g *guardian) watchOver(id commandID) {
	_ = json.NewEncoder(g.input).Encode(id) // Stop does not depend on it
}

func (g *guardian) dismiss() {
	_ = g.command.Process.Kill() // these fail only the second time
	_ = g.command.Wait()
}

func guard(input io.Reader) {
	var id commandID
	for updates := json.NewDecoder(input); updates.Decode(&id) == nil; {
		continue // the last one counts
	}
	f := Family{id.session()}
	if f.Leader <= 1 {
		return
	}
	groups := f.groups()
	signalAll(groups, syscall.SIGTERM)
	for deadline := time.Now().Add(grace); len(f.members()) > 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	signalAll(groups, syscall.SIGKILL)
	f.killAll()
}
