// Package process runs a command so that it, and all that it starts, can be ended.
package process

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// grace is how long a command has to clean up between SIGTERM and SIGKILL.
const grace = 2 * time.Second

// Command is a program and its arguments, which no shell reads.
type Command struct {
	Args []string
	// Env adds to this process's environment.
	Env map[string]string
	Dir string
	// Stdin is nil for none.
	Stdin *os.File
}

// Process is a command under way.
type Process struct {
	Family
	exited   chan struct{}
	err      error
	guardian *guardian
}

// Prepare sets a command up to run in a session of its own, with all its output going to the file at logPath.
// Unlike a pipe, a file never blocks on a grandchild that holds it open. The caller closes that file, which is Stdout.
func (c Command) Prepare(logPath string) (*exec.Cmd, error) {
	program, err := c.find()
	if err != nil {
		return nil, err
	}
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: program, Args: slices.Concat([]string{program}, c.Args[1:]), Dir: c.Dir, Stdout: log, Stderr: log}
	if c.Stdin != nil {
		cmd.Stdin = c.Stdin
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Env = cmd.Environ()
	for name, value := range c.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd, nil
}

// Start runs a command as Prepare sets it up.
func Start(c Command, logPath string) (*Process, error) {
	cmd, err := c.Prepare(logPath)
	if err != nil {
		return nil, err
	}
	defer cmd.Stdout.(*os.File).Close()
	id := commandID{Tag: tagVariable + "=" + rand.Text()}
	cmd.Env = append(cmd.Env, id.Tag)
	return adopt(id, func() (int, func() error, error) {
		if err := cmd.Start(); err != nil {
			return 0, nil, err
		}
		return cmd.Process.Pid, cmd.Wait, nil
	})
}

// find looks the program up as the command itself would: from its directory, and on its PATH.
func (c Command) find() (string, error) {
	program := c.Args[0]
	if strings.Contains(program, "/") {
		return exec.LookPath(c.Resolve(program))
	}
	path, ok := c.Env["PATH"]
	if !ok {
		path = os.Getenv("PATH")
	}
	for _, dir := range filepath.SplitList(path) {
		if found, err := exec.LookPath(c.Resolve(filepath.Join(dir, program))); err == nil {
			return found, nil
		}
	}
	return "", fmt.Errorf("%q is not on PATH", program)
}

// Resolve is a path as the command sees it.
func (c Command) Resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(c.Dir, path)
}

// Exited is closed once the command has ended. What it started may live on until Stop.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Err says why the command failed, if it did. Call it once the command has exited.
func (p *Process) Err() error { return p.err }

// Stop ends the command and all that it started, and returns once the command has exited.
func (p *Process) Stop() {
	groups := p.groups()
	signalAll(groups, syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(grace):
	}
	signalAll(groups, syscall.SIGKILL)
	p.Kill()
	p.guardian.dismiss()
}

// Kill ends them without a warning. Stop must still be called.
func (p *Process) Kill() {
	p.killAll()
	<-p.exited
}

func (f Family) killAll() {
	for deadline := time.Now().Add(grace); ; time.Sleep(10 * time.Millisecond) {
		signalAll(f.groups(), syscall.SIGKILL)
		if len(f.members()) == 0 || time.Now().After(deadline) {
			break
		}
	}
}

func signalAll(groups []int, signal syscall.Signal) {
	for _, group := range groups {
		_ = syscall.Kill(-group, signal) // it fails for a group that has ended
	}
}
