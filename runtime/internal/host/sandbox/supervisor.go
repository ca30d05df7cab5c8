//go:build linux && amd64

package sandbox

import (
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/intercept"
	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/overlay"
	"github.com/trainspec/trainspec/runtime/job"
)

// The supervisor and the launcher are this executable started again, and are taken over before main runs.
func init() {
	switch os.Getenv(roleVariable) {
	case supervisorRole:
		supervise(os.NewFile(firstExtraFile, "orders"), os.NewFile(firstExtraFile+1, "outcome"))
		os.Exit(0)
	case launcherRole:
		launch(firstExtraFile)
		os.Exit(1)
	}
}

// supervisor is the process that traces the script and shows it the view. It outlives trainspec, to clean up.
type supervisor struct {
	plan
	view   *overlay.View
	tracer *intercept.Tracer
	// results may fail to be sent, since trainspec may have been killed.
	results *gob.Encoder

	// The tracer's lock guards these.
	listings      map[openFolder]*listing
	socketFolders map[string]string
	seenCaches    map[cache]bool
	outcome       Outcome

	kill func()
	// unfinished are the real paths that were open for writing at the kill.
	unfinished []string
}

func supervise(orders, results *os.File) {
	runtime.LockOSThread()
	debug.SetGCPercent(400)
	syscall.CloseOnExec(int(orders.Fd()))
	syscall.CloseOnExec(int(results.Fd()))
	s := &supervisor{listings: map[openFolder]*listing{}, socketFolders: map[string]string{}, seenCaches: map[cache]bool{}, results: gob.NewEncoder(results)}
	commands := gob.NewDecoder(orders)
	if commands.Decode(&s.plan) != nil {
		return
	}
	if err := s.run(commands); err != nil {
		s.outcome.Refusal = err.Error()
	}
	if err := s.Layout.RemoveTemporary(); err != nil {
		s.note("its temporary files could not be removed: " + err.Error())
	}
	_ = s.results.Encode(s.outcome)
}

func (s *supervisor) run(commands *gob.Decoder) (err error) {
	if err := s.makeView(); err != nil {
		return err
	}
	// Orphans then stay our descendants, by which trainspec finds them.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	l, err := startLauncher()
	if err != nil {
		return err
	}
	if s.tracer, err = intercept.Attach(l.pid, filter(), s.handle); err != nil {
		return cannotProtect(err)
	}
	s.kill = sync.OnceFunc(func() {
		s.view.Abort()
		unfinished := s.openForWriting()
		s.tracer.Inspect(func([]int) { s.unfinished = unfinished })
		s.tracer.Kill()
	})
	finish := func() {
		s.awaitSaves()
		s.kill()
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	go func() {
		<-signals
		s.kill()
	}()
	go func() {
		for gently := false; commands.Decode(&gently) == nil; {
			go finish()
		}
		s.kill()
	}()
	started := make(chan error, 1)
	go func() { started <- l.direct(s) }()

	s.tracer.Run(func(thread int, status unix.WaitStatus) {
		maps.DeleteFunc(s.listings, func(key openFolder, _ *listing) bool { return key.process == thread })
		if thread != l.pid {
			return
		}
		if s.outcome.Status = syscall.WaitStatus(status); s.Linger && status == 0 {
			_ = s.results.Encode(Outcome{Lingers: true})
		} else {
			go finish()
		}
	})
	err = <-started
	s.tracer.Inspect(func([]int) { s.conclude() })
	return err
}

func cannotProtect(cause error) error {
	return fmt.Errorf("its files cannot be protected here (%w). That takes ptrace and seccomp, which a debugger, "+
		"a container's security profile or kernel.yama.ptrace_scope above 1 may deny", cause)
}

func (s *supervisor) makeView() (err error) {
	if s.view, err = overlay.New(s.Layout); err != nil {
		return err
	}
	// These hold the kernel's and the drivers' objects, not files.
	for _, path := range append([]string{"/proc", "/sys", "/dev/char", "/dev/pts", "/dev/mqueue", "/dev/hugepages", "/dev/nvidia-caps"}, s.Keep...) {
		s.view.Keep(path)
	}
	for _, cache := range s.Layout.Aliases {
		s.view.Keep(cache)
	}
	return os.MkdirAll(s.Layout.Temporary[s.TempDir], 0o700)
}

func (s *supervisor) note(text string) {
	if !slices.Contains(s.outcome.Notes, text) {
		s.outcome.Notes = append(s.outcome.Notes, text)
	}
}

// refuse ends the script, from within a handler.
func (s *supervisor) refuse(reason string) {
	s.outcome.Refusal = cmp.Or(s.outcome.Refusal, reason)
	go s.kill()
}

// credentials are the files in which logging in leaves a token. CI may publish the output folder.
var credentials = []string{".netrc", ".git-credentials", "token", "stored_tokens"}

func (s *supervisor) conclude() {
	s.outcome.Changes = s.view.Changes()
	for i := range s.outcome.Changes {
		change := &s.outcome.Changes[i]
		change.Unfinished = change.Content != "" && slices.ContainsFunc(s.unfinished, func(path string) bool {
			_, holds := job.PathWithin(change.Content, path)
			return holds
		})
		if _, stored := job.PathWithin(s.Layout.Store, change.Content); stored && !change.Folder && slices.Contains(credentials, filepath.Base(change.Path)) {
			if err := os.Remove(change.Content); err == nil || errors.Is(err, os.ErrNotExist) {
				change.Content = ""
			}
		}
	}
	for _, path := range s.view.LargeCopies {
		s.note("the large file " + path + " was copied, since the script opened it for writing. To save that time, open it only for reading")
	}
	for _, path := range s.unfinished {
		if s.isUsersOutput(path) {
			s.note(path + " was still open for writing when the script was stopped, and may be cut short")
		}
	}
}
