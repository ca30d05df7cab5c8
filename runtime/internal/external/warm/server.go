package warm

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/trainspec/trainspec/runtime/internal/host/process"
)

//go:embed server.py
var source string

var (
	errStale = errors.New("its packages have changed")
	errDied  = errors.New("the Python that runs are forked from died")
)

// command is server.py's Command.
type command struct {
	Args []string `json:"args"`
	Dir  string   `json:"dir"`
	Log  string   `json:"log"`
}

// message is from the server, and has one of its first five fields.
type message struct {
	Ready   bool
	Failed  string
	Stale   bool
	Started int
	Ended   int
	Status  syscall.WaitStatus
}

// server is one Python that forks.
type server struct {
	process *process.Process
	channel net.Conn
	// settled is closed once it is ready, or has a failure that says why it never will be.
	settled chan struct{}
	failure error

	asking sync.Mutex
	// answers is closed when it has gone.
	answers chan answer
}

type answer struct {
	pid   int
	ended chan error
	err   error
}

func startServer(python string, modules []string, env map[string]string) (*server, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	defer theirs.Close()
	s := &server{settled: make(chan struct{}), answers: make(chan answer, 1)}
	if s.channel, err = net.FileConn(ours); err != nil {
		return nil, err
	}
	args := append([]string{python, "-c", source}, modules...)
	if s.process, err = process.Start(process.Command{Args: args, Env: env, Dir: "/", Stdin: theirs}, os.DevNull); err != nil {
		return nil, errors.Join(err, s.channel.Close())
	}
	go s.listen()
	return s, nil
}

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock() // so that no other child inherits them
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	return os.NewFile(uintptr(ends[0]), "ours"), os.NewFile(uintptr(ends[1]), "theirs"), nil
}

func (s *server) listen() {
	defer close(s.answers)
	messages := json.NewDecoder(s.channel)
	var first message
	if err := messages.Decode(&first); err != nil {
		s.failure = errors.New("it ended while it imported them")
	} else if !first.Ready {
		s.failure = errors.New(first.Failed)
	}
	close(s.settled)

	forks := map[int]chan error{}
	for m := (message{}); messages.Decode(&m) == nil; m = (message{}) {
		switch {
		case m.Stale:
			s.answers <- answer{err: errStale}
		case m.Started != 0:
			forks[m.Started] = make(chan error, 1)
			s.answers <- answer{pid: m.Started, ended: forks[m.Started]}
		case forks[m.Ended] != nil:
			forks[m.Ended] <- describe(m.Status)
			delete(forks, m.Ended)
		}
	}
	for _, ended := range forks {
		ended <- errDied
	}
}

// describe uses the words of os/exec.
func describe(status syscall.WaitStatus) error {
	switch {
	case status.Signaled():
		return fmt.Errorf("signal: %v", status.Signal())
	case status.ExitStatus() != 0:
		return fmt.Errorf("exit status %d", status.ExitStatus())
	}
	return nil
}

func (s *server) awaitReady(ctx context.Context) error {
	select {
	case <-s.settled:
		return s.failure
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *server) fork(c command) answer {
	s.asking.Lock()
	defer s.asking.Unlock()
	_ = json.NewEncoder(s.channel).Encode(c) // if it has gone, there is no answer
	if a, ok := <-s.answers; ok {
		return a
	}
	return answer{err: errDied}
}

func (s *server) stop() {
	_ = s.channel.Close() // it is killed either way
	s.process.Kill()
	s.process.Stop()
}
