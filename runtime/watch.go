package runtime

import (
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/follow"
	"github.com/trainspec/trainspec/runtime/internal/host/relay"
)

type (
	// Judge checks a real run as it goes on.
	Judge = follow.Judge
	// Relayed is how a watched command ended.
	Relayed = relay.Outcome
)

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
