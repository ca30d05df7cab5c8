package relay

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// The companion is told the command's process id on its input, and then that it has ended.
// On its output it tells the number of each signal that it gets, or stopping.
const stopping = 0

type companion struct {
	process *exec.Cmd
	input   io.WriteCloser
	gone    chan struct{}

	mu  sync.Mutex
	got map[syscall.Signal]time.Time
}

func startCompanion(process *exec.Cmd) *companion {
	c := &companion{gone: make(chan struct{}), got: map[syscall.Signal]time.Time{}}
	if process == nil {
		return c
	}
	input, inputErr := process.StdinPipe()
	output, outputErr := process.StdoutPipe()
	if c.process = process; inputErr != nil || outputErr != nil || process.Start() != nil {
		close(c.gone)
		return c
	}
	c.input = input
	go func() {
		defer close(c.gone)
		for numbers := bufio.NewReader(output); ; {
			number, err := numbers.ReadByte()
			if err != nil {
				_ = process.Wait() // its state says how it ended
				return
			}
			c.mu.Lock()
			c.got[syscall.Signal(number)] = time.Now()
			c.mu.Unlock()
		}
	}()
	return c
}

func (c *companion) tell(message any) {
	if c.input != nil {
		_, _ = fmt.Fprintln(c.input, message) // it may be gone
	}
}

func (c *companion) hasGot(s os.Signal) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.got[s.(syscall.Signal)]) < 2*echo
}

func (c *companion) hasStopped() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.got[stopping].IsZero()
}

// end reports whether the companion failed.
func (c *companion) end() bool {
	if c.process == nil {
		return false
	}
	c.tell("ended")
	select {
	case <-c.gone:
		return c.process.ProcessState == nil || !c.process.ProcessState.Success()
	case <-time.After(longestFarewell):
		_ = c.process.Process.Kill() // it may have ended just now
		return true
	}
}

// Command is the companion's view of the command.
type Command struct {
	pid    int
	output io.Writer
	// Ended is closed once it has, even if the process that started both is gone.
	Ended chan struct{}
}

// Accompany is what the companion calls first, with its standard input and output.
func Accompany(input io.Reader, output io.Writer) *Command {
	c := &Command{output: output, Ended: make(chan struct{})}
	signals := listen()
	go func() {
		for s := range signals {
			c.say(byte(s.(syscall.Signal)))
		}
	}()
	// Writing to a caller who is gone must not end us.
	signal.Ignore(syscall.SIGPIPE)
	messages := bufio.NewReader(input)
	_, err := fmt.Fscanln(messages, &c.pid)
	go func() {
		defer close(c.Ended)
		if err != nil {
			return
		}
		for _, err := messages.ReadString('\n'); err != nil && syscall.Kill(c.pid, 0) == nil; {
			time.Sleep(time.Second)
		}
	}()
	return c
}

func (c *Command) say(number byte) { _, _ = c.output.Write([]byte{number}) }

// HasStarted is false if the command could not be.
func (c *Command) HasStarted() bool { return c.pid > 0 }

// MarkStopping says that the command will end at our request.
func (c *Command) MarkStopping() { c.say(stopping) }

// Terminate sends the command SIGTERM.
func (c *Command) Terminate() { _ = syscall.Kill(c.pid, syscall.SIGTERM) }
