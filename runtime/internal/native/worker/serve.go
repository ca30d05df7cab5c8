package worker

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/trainspec/trainspec/runtime/internal/native/train"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/job"
)

// ServeIfWorker never returns in a process that Start started.
func ServeIfWorker() {
	kind, ok := os.LookupEnv(deviceVariable)
	if !ok {
		return
	}
	_ = os.Unsetenv(deviceVariable) // it cannot fail for a name that was set
	syscall.CloseOnExec(requestDescriptor)
	syscall.CloseOnExec(replyDescriptor)
	s := &server{kind: kind, admissions: make(chan bool), replies: gob.NewEncoder(os.NewFile(replyDescriptor, "replies"))}
	for requests := json.NewDecoder(os.NewFile(requestDescriptor, "requests")); ; {
		var r request
		if requests.Decode(&r) != nil {
			// The parent has gone. A job under way must not outlive it, nor must its children.
			_ = syscall.Kill(0, syscall.SIGKILL)
		}
		if r.Task == nil {
			s.admissions <- r.Admitted
			continue
		}
		if r.Asks {
			r.Task.Admit = s.ask
		}
		go s.answer(*r.Task)
	}
}

// server is sent one task at a time.
type server struct {
	kind       string
	device     *device.Device
	sending    sync.Mutex
	replies    *gob.Encoder
	admissions chan bool
}

func (s *server) send(r reply) {
	s.sending.Lock()
	defer s.sending.Unlock()
	_ = s.replies.Encode(r) // if the parent has gone, the reading loop ends us
}

func (s *server) ask(footprint train.Footprint) error {
	if s.send(reply{Footprint: &footprint}); !<-s.admissions {
		return ErrNotAdmitted
	}
	return nil
}

func (s *server) answer(task train.Task) {
	var r reply
	if err := s.carryOut(task, &r); err != nil {
		r.Error, r.Refused = err.Error(), errors.Is(err, ErrNotAdmitted)
	}
	s.send(r)
}

func (s *server) carryOut(task train.Task, r *reply) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("trainspec could not build this job, which is a bug; please report it with the spec: %v", cause)
		}
	}()
	ctx := context.Background() // the parent stops a job by killing the process
	progress := func(e job.Event) { s.send(reply{Event: &e}) }
	if s.device == nil {
		if s.device, err = device.Find(ctx, s.kind, progress); err != nil {
			return err
		}
	}
	if r.Device = s.device.Device; task.Job != nil {
		r.Result, err = train.Run(ctx, s.device, task, progress)
		debug.FreeOSMemory()
	}
	return err
}
