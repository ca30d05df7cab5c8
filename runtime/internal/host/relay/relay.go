// Package relay runs a command as if no one stood between it and its caller, beside a companion that may fail freely.
package relay

import (
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

var (
	passedOn = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGXCPU}
	// ignored are those that our caller has switched off, as nohup does. They are read before main listens for any.
	ignored = slices.DeleteFunc(slices.Clone(passedOn), func(s os.Signal) bool { return !signal.Ignored(s) })
)

const (
	// echo is how far apart a signal for the whole group may reach us and the companion.
	echo = 150 * time.Millisecond
	// longestFarewell bounds the wait for the companion, once the command has ended.
	longestFarewell = 30 * time.Second
)

// Outcome is how the command ended.
type Outcome struct {
	syscall.WaitStatus
	// HasStopped is set if the companion had it stopped, and LostCompanion if that died before its work was done.
	HasStopped, LostCompanion bool
}

// Run gives the command our signals. Each goes on only if the companion has not got it too: what a terminal or a
// scheduler sends to every process has reached the command already. The companion may be nil.
func Run(command, companion *exec.Cmd) (Outcome, error) {
	signals := listen()
	c := startCompanion(companion)
	if err := command.Start(); err != nil {
		c.end()
		return Outcome{}, err
	}
	c.tell(command.Process.Pid)
	exited := make(chan struct{})
	go func() {
		_ = command.Wait() // its state says how it ended
		close(exited)
	}()
	for {
		select {
		case s := <-signals:
			go func() {
				if time.Sleep(echo); !c.hasGot(s) {
					_ = command.Process.Signal(s) // it may have ended
				}
			}()
		case <-exited:
			isLost := c.end()
			return Outcome{command.ProcessState.Sys().(syscall.WaitStatus), c.hasStopped(), isLost}, nil
		}
	}
}

func listen() <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, s := range passedOn {
		if slices.Contains(ignored, s) {
			signal.Ignore(s)
		} else {
			signal.Notify(signals, s)
		}
	}
	return signals
}

// Repeat ends this process as the command's signal ended that. It returns the status with which a shell would show it.
func (o Outcome) Repeat() int {
	if !o.Signaled() {
		return o.ExitStatus()
	}
	// Go answers the other signals with a trace of its own.
	if s := o.Signal(); slices.Contains([]syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL}, s) {
		signal.Reset(s)
		_ = syscall.Kill(os.Getpid(), s) // then the status stands for it
		time.Sleep(time.Second)
	}
	return 128 + int(o.Signal())
}
