//go:build linux && amd64

package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/intercept"
)

const confinedVariable, nobody = "SANDBOX_TEST_CONFINED", 65534

// containerDenies is what Docker's default profile, in one version or another, denies of the calls that could help to protect files.
var containerDenies = []intercept.Rule{
	{Number: unix.SYS_CLONE, AnyOf: unix.CLONE_NEWUSER | unix.CLONE_NEWNS}, {Number: unix.SYS_UNSHARE}, {Number: unix.SYS_SETNS},
	{Number: unix.SYS_MOUNT}, {Number: unix.SYS_FSOPEN}, {Number: unix.SYS_PIDFD_GETFD}, {Number: unix.SYS_KCMP}, {Number: unix.SYS_USERFAULTFD},
	{Number: unix.SYS_PROCESS_VM_READV}, {Number: unix.SYS_PROCESS_VM_WRITEV},
}

// confine runs tests as a container would, and denies one call more if it is given one.
func confine(args []string) {
	runtime.LockOSThread()
	rules := containerDenies
	if number, _ := strconv.Atoi(args[0]); number > 0 {
		rules = append(rules, intercept.Rule{Number: uintptr(number)})
	}
	for i := range rules {
		rules[i].Action = intercept.Fail(unix.EPERM)
	}
	rules = append(rules, intercept.Rule{Number: unix.SYS_CLONE3, Action: intercept.Fail(unix.ENOSYS)})
	if _, err := (intercept.Filter{Rules: rules, Newest: unix.SYS_CACHESTAT}).Install(false); err != nil {
		panic(err)
	}
	panic(syscall.Exec(os.Args[0], append([]string{os.Args[0]}, args[1:]...), os.Environ()))
}

func init() { parts["confine"] = confine }

// runConfined runs some of these tests again in confinement, as a user who is not root.
func runConfined(t *testing.T, denied int, args ...string) {
	if os.Getenv(confinedVariable) != "" {
		t.Skip("it is confined already")
	}
	home, err := os.MkdirTemp("/tmp", "sandbox-test")
	must(t, err)
	defer os.RemoveAll(home)
	tests, err := os.ReadFile(self)
	must(t, errors.Join(err, os.Chmod(home, 0o777), os.WriteFile(home+"/tests", tests, 0o755)))
	cmd := exec.Command(home+"/tests", append([]string{strconv.Itoa(denied), "-test.v"}, args...)...)
	cmd.Dir, cmd.Env = home, []string{partVariable + "=confine", confinedVariable + "=" + strconv.Itoa(denied), "PATH=/usr/local/bin:/usr/bin:/bin", "HOME=" + home, "TMPDIR=" + home}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS") {
		t.Fatalf("%v:\n%s", err, output)
	}
}

func TestAllHoldsForAnOrdinaryUserInAContainer(t *testing.T) { runConfined(t, 0, "-seeds=8") }

func TestItRefusesToStartWhereItCannotProtect(t *testing.T) {
	switch os.Getenv(confinedVariable) {
	case "":
		for _, denied := range []int{unix.SYS_PTRACE, unix.SYS_SECCOMP} {
			runConfined(t, denied, "-test.run="+t.Name())
		}
	case "0":
		t.Skip("it can protect here")
	default:
		dir := folderOf(t, nil)
		p, _ := start(t, shell("touch started"), dir, Options{Keep: []string{dir}})
		<-p.Exited()
		if _, err := os.Stat(filepath.Join(dir, "started")); err == nil || !strings.Contains(p.Outcome.Refusal, "its files cannot be protected here") {
			t.Errorf("it started: %v; %+v", err == nil, p.Outcome)
		}
	}
}
