// Package sandbox runs a command so that it harms no file: what it writes, renames or deletes changes only its own view.
//
// It guards against a script's ordinary work, not against one that is written to escape.
package sandbox

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/trainspec/trainspec/runtime/internal/host/process"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	roleVariable = "TRAINSPEC_SANDBOX"
	// The helpers go by these names, so that `pkill trainspec` leaves the supervisor to clean up.
	supervisorRole, launcherRole = "sandbox-supervisor", "sandbox-launcher"
	self                         = "/proc/self/exe"
	firstExtraFile               = 3
)

// environmentOf has a home only because XLA's package complains without one as it loads.
func environmentOf(role string) []string { return []string{roleVariable + "=" + role, "HOME=/"} }

// Outcome is how a command ended, and what it would have done.
type Outcome struct {
	Status syscall.WaitStatus
	// Refusal says why the command was not started, or was not let go on.
	Refusal string
	// Denied tells of a call that was made to fail, which may be why the command did.
	Denied  string
	Changes job.FileChanges
	Notes   []string
	// Lingers marks a message that comes before the outcome: the command has succeeded, and others may go on.
	Lingers bool
}

// Process is a command under way in a sandbox.
type Process struct {
	process.Family
	// Outcome is set once the command has exited.
	Outcome Outcome

	lingers atomic.Bool
	exited  chan struct{}
	orders  *os.File
	// commands writes to orders.
	commands *gob.Encoder
}

// Start runs a command. If it cannot be protected, it exits at once with a Refusal.
func Start(c process.Command, o Options) (*Process, error) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return nil, errors.New("a script's files can be protected only on Linux on x86-64")
	}
	cmd, err := c.Prepare(o.Log)
	if err != nil {
		return nil, err
	}
	defer cmd.Stdout.(*os.File).Close()
	plan := newPlan(cmd, o)
	theirOrders, orders, ordersErr := os.Pipe()
	results, theirResults, resultsErr := os.Pipe()
	defer theirOrders.Close()
	defer theirResults.Close()
	cmd.Path, cmd.Args, cmd.Dir, cmd.Env = self, []string{supervisorRole}, "", environmentOf(supervisorRole)
	cmd.ExtraFiles = []*os.File{theirOrders, theirResults}
	if err = errors.Join(ordersErr, resultsErr); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		orders.Close()
		results.Close()
		return nil, fmt.Errorf("starting the process that would protect its files: %w", err)
	}
	p := &Process{Family: process.Family{Leader: cmd.Process.Pid}, exited: make(chan struct{}), orders: orders, commands: gob.NewEncoder(orders)}
	go func() {
		defer close(p.exited)
		defer results.Close()
		messages := gob.NewDecoder(results)
		lost := messages.Decode(&p.Outcome) != nil
		if p.Outcome.Lingers {
			p.lingers.Store(true)
			p.Outcome = Outcome{}
			lost = messages.Decode(&p.Outcome) != nil
		}
		if err := cmd.Wait(); lost { // the kernel has killed the script with it
			p.Outcome = Outcome{Refusal: fmt.Sprintf("the process that protected its files ended (%v)", errors.Join(err, plan.Layout.RemoveTemporary()))}
		}
	}()
	theirOrders.Close()
	_ = p.commands.Encode(plan) // a supervisor that does not take it has ended, and the outcome says so
	return p, nil
}

// Exited is closed once the command and all that it started have ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Lingers holds once the command itself has succeeded, under Options.Linger.
func (p *Process) Lingers() bool { return p.lingers.Load() }

// Err says why the command failed, if it did. Call it once the command has exited.
func (p *Process) Err() error {
	switch status := p.Outcome.Status; {
	case p.Outcome.Refusal != "":
		return errors.New(p.Outcome.Refusal)
	case status.Signaled():
		return fmt.Errorf("signal: %v", status.Signal())
	case status.ExitStatus() != 0:
		return fmt.Errorf("exit status %d", status.ExitStatus())
	}
	return nil
}

// Finish is Stop, but first lets saves that are real and under way come to their end, unless ctx ends.
func (p *Process) Finish(ctx context.Context) {
	p.AwaitQuiet(ctx)
	_ = p.commands.Encode(true) // it may have exited
	select {
	case <-p.exited:
	case <-ctx.Done():
	}
	p.Stop()
}

// Stop kills the command and all that it started, so that none of their handlers runs, and returns once they have ended.
func (p *Process) Stop() {
	p.orders.Close()
	<-p.exited
}
