//go:build linux && amd64

package sandbox

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/intercept"
)

// launcher is the supervisor's child. It takes the filter on, and becomes the script: Go can run nothing between fork and exec.
type launcher struct {
	pid    int
	socket *os.File
}

func startLauncher() (*launcher, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[1])
	pid, err := syscall.ForkExec(self, []string{launcherRole}, &syscall.ProcAttr{
		Env: environmentOf(launcherRole), Files: []uintptr{0, 1, 2, uintptr(pair[1])},
		// A script that signals its own group must not reach the supervisor.
		Sys: &syscall.SysProcAttr{Setsid: true},
	})
	return &launcher{pid, os.NewFile(uintptr(pair[0]), "launcher")}, err
}

// direct returns once the script has started, or with the reason why it has not.
func (l *launcher) direct(s *supervisor) error {
	defer l.socket.Close()
	if err := gob.NewEncoder(l.socket).Encode(s.plan); err != nil {
		return err
	}
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := unix.Recvmsg(int(l.socket.Fd()), make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return err
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) == 0 {
		s.tracer.Inspect(func([]int) {
			s.note("protecting its files slows it down more on this system than on plain Linux 6.6 or later")
		})
	} else if gate, err := unix.ParseUnixRights(&messages[0]); err == nil {
		go s.tracer.ServeGate(gate[0])
	}
	// The socket closes as the script starts.
	if failure, _ := io.ReadAll(l.socket); len(bytes.TrimSpace(failure)) > 0 {
		return errors.New(string(failure))
	}
	return nil
}

// launch returns only if it fails.
func launch(socket int) {
	runtime.LockOSThread()
	syscall.CloseOnExec(socket)
	supervisor := os.NewFile(uintptr(socket), "supervisor")
	var p plan
	if gob.NewDecoder(supervisor).Decode(&p) != nil {
		return
	}
	gate, err := filter().Install(!p.WithoutGate && intercept.HasQuickGate())
	var rights []byte
	if gate >= 0 {
		rights = unix.UnixRights(gate)
	}
	if unix.Sendmsg(socket, []byte{0}, rights, nil, 0) != nil {
		return
	}
	// Only the view has this folder, so to open it takes all of the machinery.
	if err == nil {
		_, err = os.ReadDir(p.TempDir)
	}
	if err != nil {
		fmt.Fprint(supervisor, cannotProtect(err))
		return
	}
	if err = os.Chdir(p.Dir); err == nil {
		err = &os.PathError{Op: "starting", Path: p.Args[0], Err: syscall.Exec(p.Args[0], p.Args, p.Env)}
	}
	fmt.Fprint(supervisor, err)
}
