package sandbox

import (
	"fmt"
	"slices"
	"strings"
)

// remoteLaunchers have a server start the work, out of the sandbox's reach: always, or with one of some subcommands.
var remoteLaunchers = map[string][]string{
	"ssh": nil, "pdsh": nil, "srun": nil, "sbatch": nil, "salloc": nil, "qsub": nil, "bsub": nil, "jsrun": nil, "systemd-run": nil,
	"docker":         {"run", "exec", "start", "up"},
	"docker-compose": {"run", "exec", "start", "up"},
	"podman":         {"run", "exec", "start", "up"},
	"nerdctl":        {"run", "exec", "start", "up"},
	"kubectl":        {"run", "exec", "apply", "create"},
	"ray":            {"submit", "exec"},
	"tmux":           {"new", "new-session", "new-window", "split-window", "send", "send-keys"},
}

// startsElsewhere says why a program must not run, or is empty.
func startsElsewhere(program string, args []string) string {
	subcommands, known := remoteLaunchers[program]
	args = args[min(1, len(args)):]
	onlyAsks := len(args) == 1 && slices.Contains([]string{"--version", "-V", "--help"}, args[0])
	// git asks ssh for its settings with -G, and then fetches.
	onlyFetches := program == "ssh" && len(args) > 0 && (args[0] == "-G" || strings.HasPrefix(args[len(args)-1], "git-upload-pack "))
	if !known || onlyAsks || onlyFetches || subcommands != nil && !slices.ContainsFunc(args, func(arg string) bool { return slices.Contains(subcommands, arg) }) {
		return ""
	}
	return fmt.Sprintf("it calls %s, which starts work where trainspec can neither watch it nor protect files. Run trainspec there, with the training command itself", program)
}
