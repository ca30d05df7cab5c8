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
	// Marker names a variable of Env whose value is this command's alone. It finds the processes that leave the session.
	Marker string
}

// Process is a command under way.
type Process struct {
	// Exited is closed once the command has ended. What it started may live on until Stop.
	Exited chan struct{}

	pid int
	// marker is an entry of the environment, or empty.
	marker   string
	err      error
	guardian *guardian
}

// Start runs a command in a session of its own, with all its output going to the file at logPath.
// Unlike a pipe, a file never blocks on a grandchild that holds it open.
func Start(c Command, logPath string) (*Process, error) {
	program, err := c.find()
	if err != nil {
		return nil, err
	}
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := &exec.Cmd{Path: program, Args: slices.Concat([]string{program}, c.Args[1:]), Dir: c.Dir, Stdout: log, Stderr: log}
	if c.Stdin != nil {
		cmd.Stdin = c.Stdin
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Env = cmd.Environ()
	for name, value := range c.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	w := ward{Tag: tagVariable + "=" + rand.Text()}
	cmd.Env = append(cmd.Env, w.Tag)
	if c.Marker != "" {
		w.Marker = c.Marker + "=" + c.Env[c.Marker]
	}
	return adopt(w, func() (int, func() error, error) {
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

// Err says why the command failed, if it did. Call it once the command has exited.
func (p *Process) Err() error { return p.err }

// Stop ends the command and all that it started, and returns once the command has exited.
func (p *Process) Stop() {
	groups := p.groups()
	signalAll(groups, syscall.SIGTERM)
	select {
	case <-p.Exited:
	case <-time.After(grace):
	}
	signalAll(groups, syscall.SIGKILL)
	p.Kill()
	p.guardian.dismiss()
}

// Kill ends them without a warning. Stop must still be called.
func (p *Process) Kill() {
	p.killAll()
	<-p.Exited
}

func (p *Process) killAll() {
	for deadline := time.Now().Add(grace); ; time.Sleep(10 * time.Millisecond) {
		signalAll(p.groups(), syscall.SIGKILL)
		if len(p.members()) == 0 || time.Now().After(deadline) {
			break
		}
	}
}

// Signal signals one process, and reports whether that is the command's.
func (p *Process) Signal(pid int, signal syscall.Signal) bool {
	return slices.ContainsFunc(p.members(), func(s status) bool { return s.pid == pid }) && syscall.Kill(pid, signal) == nil
}

func signalAll(groups []int, signal syscall.Signal) {
	for _, group := range groups {
		_ = syscall.Kill(-group, signal) // it fails for a group that has ended
	}
}
