package worker

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/trainspec/trainspec/runtime/internal/native/train"
	"github.com/trainspec/trainspec/runtime/job"
)

// XLA allocates each program's scratch space anew. With glibc's defaults, faulting those pages in
// is a fifth of a step on a CPU. These use huge pages, and keep freed memory for the next program.
const mallocTuning = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=268435456:"

// ErrNotAdmitted ends a job before it has allocated or written anything.
var ErrNotAdmitted = errors.New("the job was not admitted")

// Process is a worker, seen from its parent.
type Process struct {
	// Swollen is for its user to set, once it holds more memory than an idle worker should.
	Swollen bool

	command  *exec.Cmd
	requests *os.File
	replies  *os.File
	decoder  *gob.Decoder
	output   *os.File // all that it printed
	stopped  bool
}

// Start runs this executable again as a worker on a kind of device.
func Start(kind string) (*Process, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	output, err := os.CreateTemp("", "trainspec-worker")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(output.Name()) // it lives as long as it is open
	theirRequests, requests, requestsErr := os.Pipe()
	replies, theirReplies, repliesErr := os.Pipe()
	defer theirRequests.Close()
	defer theirReplies.Close()

	command := exec.Command(executable)
	command.Env = append(os.Environ(), deviceVariable+"="+kind, "GLIBC_TUNABLES="+mallocTuning+os.Getenv("GLIBC_TUNABLES"))
	command.ExtraFiles = []*os.File{theirRequests, theirReplies}
	command.Stdout, command.Stderr = output, output
	// In a group of its own it does not hear Ctrl-C, and can be ended with its children.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := errors.Join(requestsErr, repliesErr, command.Start()); err != nil {
		return nil, fmt.Errorf("starting the worker process: %w", err)
	}
	return &Process{command: command, requests: requests, replies: replies, decoder: gob.NewDecoder(replies), output: output}, nil
}

// Stopped reports whether the worker has ended, by Stop, a cancelled context or a crash.
func (p *Process) Stopped() bool { return p.stopped }

// Stop ends the worker.
func (p *Process) Stop() {
	if p.stopped {
		return
	}
	p.stopped = true
	p.kill()
	_ = p.command.Wait() // crash reads the status
	_ = errors.Join(p.requests.Close(), p.replies.Close(), p.output.Close())
}

func (p *Process) kill() { _ = syscall.Kill(-p.command.Process.Pid, syscall.SIGKILL) }

// Do carries out a task, or if it has no job only opens the device. Unless admit is nil, that says whether the job may go on.
func (p *Process) Do(ctx context.Context, task train.Task, admit func(train.Footprint) bool, progress func(job.Event)) (job.Device, *job.Result, error) {
	spare := context.AfterFunc(ctx, p.kill)
	r, err := p.exchange(task, admit, progress)
	switch {
	case !spare():
		p.Stop()
		return job.Device{}, nil, context.Cause(ctx)
	case err != nil:
		return job.Device{}, nil, p.crash()
	case r.Refused:
		return r.Device, nil, ErrNotAdmitted
	case r.Error != "":
		return r.Device, nil, errors.New(r.Error)
	}
	return r.Device, r.Result, nil
}

func (p *Process) exchange(task train.Task, admit func(train.Footprint) bool, progress func(job.Event)) (reply, error) {
	requests := json.NewEncoder(p.requests)
	err := requests.Encode(request{Task: &task, Asks: admit != nil})
	for err == nil {
		var r reply
		switch err = p.decoder.Decode(&r); {
		case err != nil:
		case r.Footprint != nil:
			err = requests.Encode(request{Admitted: admit(*r.Footprint)})
		case r.Event == nil:
			return r, nil
		case progress != nil:
			progress(*r.Event)
		}
	}
	return reply{}, err
}

// crash explains why the worker fell silent.
func (p *Process) crash() error {
	const mostBytes, mostLines = 1 << 16, 12
	size, _ := p.output.Seek(0, io.SeekCurrent)
	printed, _ := io.ReadAll(io.NewSectionReader(p.output, max(0, size-mostBytes), mostBytes))
	p.Stop()
	message := fmt.Sprintf("the training process died (%s)", p.command.ProcessState)
	if p.command.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL {
		message += "; the system does that when it runs out of memory"
	}
	// Go follows the cause with a dump of every goroutine, which tells a user nothing.
	cause, _, _ := strings.Cut(string(printed), "\ngoroutine ")
	if lines := strings.Split(strings.TrimSpace(cause), "\n"); lines[0] != "" {
		message += ". Its last output:\n" + strings.Join(lines[max(0, len(lines)-mostLines):], "\n")
	}
	return errors.New(message)
}
