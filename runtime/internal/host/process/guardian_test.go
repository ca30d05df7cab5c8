package process

import (
	"crypto/rand"
	"encoding/json"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

func startTagged(t *testing.T, tag string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "sleep 30 & wait")
	cmd.Env, cmd.SysProcAttr = append(cmd.Environ(), tag), &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(Family{cmd.Process.Pid}.killAll)
	return cmd
}

func TestAGuardianEndsACommandWhoseIDItWasNeverTold(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it takes /proc")
	}
	tag := tagVariable + "=" + rand.Text()
	ours, other := startTagged(t, tag), startTagged(t, tag+"2")
	alive := func(cmd *exec.Cmd) bool { return len(Family{cmd.Process.Pid}.members()) > 0 }
	abandon := func(id commandID) {
		text, _ := json.Marshal(id)
		guard(strings.NewReader(string(text)))
	}

	abandon(commandID{})
	abandon(commandID{Tag: tag + "never started"})
	if !alive(ours) {
		t.Fatal("another's guardian ended the command")
	}
	if abandon(commandID{Tag: tag}); alive(ours) || !alive(other) {
		t.Errorf("the command lives: %v; another lives: %v", alive(ours), alive(other))
	}
}
