package runtime

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/follow"
	"github.com/trainspec/trainspec/runtime/internal/external"
	"github.com/trainspec/trainspec/runtime/internal/host/relay"
)

type (
	// Judge checks a real run as it goes on.
	Judge = follow.Judge
	// Relayed is how a watched command ended.
	Relayed = relay.Outcome
)

// RealCommand runs in the user's own environment, with the Python that an audit would use.
func RealCommand(args, environ []string) *exec.Cmd {
	if dir, ok := external.ChosenPythonDir(); ok {
		path := dir + string(os.PathListSeparator) + os.Getenv("PATH")
		environ, _ = append(slices.Clone(environ), "PATH="+path), os.Setenv("PATH", path) // only a NUL can make it fail
	}
	command := exec.Command(args[0], args[1:]...)
	if command.Env = environ; errors.Is(command.Err, exec.ErrDot) { // a shell would run it
		command.Err = nil
	}
	return command
}

// PrepareWatch makes a directory within root, and gives what must be added to the environment of the command.
func PrepareWatch(root string, every int) (dir string, added []string, err error) {
	dir, first, err := follow.Prepare(root, every)
	for name, value := range first {
		if own := os.Getenv(name); own != "" && strings.HasSuffix(name, "PATH") {
			value += string(os.PathListSeparator) + own
		}
		added = append(added, name+"="+value)
	}
	return dir, added, err
}

// Relay runs a command to its end, beside the process of its judge, which may be nil.
func Relay(command, judge *exec.Cmd) (Relayed, error) { return relay.Run(command, judge) }

// NewJudge is called in the judge's process, with its standard input and output.
func NewJudge(dir string, input io.Reader, output io.Writer) (*Judge, *relay.Command) {
	return follow.NewJudge(dir), relay.Accompany(input, output)
}
