//go:build linux && amd64

package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// The handler writes where writes are real, so that it would show if it ran.
const savesWhenEnded = `
	trap 'echo untrained > kept/model' TERM INT HUP EXIT
	echo untrained > model; echo x > /dev/shm/sandbox-test-$$; echo x > "$TMPDIR/file"
	setsid sleep 600 &
	echo $$ $! $TMPDIR ready
	while :; do sleep 0.05; done`

func init() {
	parts["trainspec"] = func(args []string) {
		c := shell(savesWhenEnded)
		c.Dir = args[0]
		p, err := Start(c, Options{Output: args[1], Log: args[1] + "/log", Keep: []string{args[0] + "/kept"}})
		if err != nil {
			panic(err)
		}
		fmt.Println(p.Leader)
		_, _ = os.Stdin.Read(make([]byte, 1))
		p.Stop()
	}
}

func isAlive(pid string) bool {
	status := textOf("/proc/" + pid + "/stat")
	return status != "" && !strings.Contains(status, ") Z")
}

func TestNoEndingRunsAHandlerOrLeavesAnything(t *testing.T) {
	for name, ending := range map[string]struct{ trainspec, supervisor syscall.Signal }{
		"stopped": {}, "trainspec is killed": {trainspec: syscall.SIGKILL}, "the supervisor is killed": {supervisor: syscall.SIGKILL},
		"both are terminated": {syscall.SIGTERM, syscall.SIGTERM}, "both are killed": {syscall.SIGKILL, syscall.SIGKILL},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, out := folderOf(t, map[string]string{"model": "trained", "kept/model": "trained"}), folderOf(t, nil)
			before := fingerprint(t, dir, "")
			c := playing("trainspec", dir, out)
			trainspec := exec.Command(c.Args[0], c.Args[1:]...)
			trainspec.Env = append(os.Environ(), partVariable+"=trainspec")
			orders, _ := trainspec.StdinPipe()
			answers, _ := trainspec.StdoutPipe()
			must(t, trainspec.Start())
			var supervisor int
			_, err := fmt.Fscan(answers, &supervisor)
			must(t, err)
			printed := strings.Fields(awaitOutput(t, out+"/log", "ready"))

			must(t, syscall.Kill(supervisor, ending.supervisor))
			must(t, trainspec.Process.Signal(ending.trainspec))
			orders.Close()
			_ = trainspec.Wait()
			await(t, "all had ended", func() bool { return !isAlive(printed[0]) && !isAlive(printed[1]) && !isAlive(strconv.Itoa(supervisor)) })
			same(t, "the real files", fingerprint(t, dir, ""), before)
			for _, path := range []string{"/dev/shm/sandbox-test-" + printed[0], "/dev/shm/" + filepath.Base(printed[2]), printed[2]} {
				if _, err := os.Lstat(path); err == nil && name != "both are killed" {
					t.Error(path, "is left")
				}
			}
			must(t, os.RemoveAll("/dev/shm/"+filepath.Base(printed[2])))
		})
	}
}

func TestARealSaveInTheBackgroundIsWaitedFor(t *testing.T) {
	dir := folderOf(t, map[string]string{"kept/": ""})
	p, o := start(t, shell(`(exec 3> kept/model; echo begun; for part in w h o l e; do sleep 0.1; printf $part >&3; done) & sleep 600`), dir, Options{Keep: []string{dir + "/kept"}})
	awaitOutput(t, o.Log, "begun")
	p.Finish(t.Context())
	same(t, "the saved files", textOf(dir+"/kept/model"), "whole")
}

func TestASaveThatIsCutShortIsNamed(t *testing.T) {
	dir := folderOf(t, map[string]string{"kept/": "", "model": "trained"})
	p, o := start(t, shell(`exec 3> model 4> kept/model; echo begun; sleep 600`), dir, Options{Keep: []string{dir + "/kept"}})
	awaitOutput(t, o.Log, "begun")
	p.Stop()
	if changes := p.Outcome.Changes; len(changes) != 1 || !changes[0].Unfinished || !strings.Contains(fmt.Sprint(p.Outcome.Notes), dir+"/kept/model was still open") {
		t.Errorf("got %+v", p.Outcome)
	}
}
