// Package cli is trainspec's command line: flags, streams and exit codes.
package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/trainspec/trainspec/interp"
	"github.com/trainspec/trainspec/spec"
)

// Env is the process's surroundings. They are passed in so that tests can drive the whole program.
type Env struct {
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	LookupEnv      func(name string) (string, bool)
	Environ        []string
	verbose        bool
}

// exitCode is an error for an outcome that has been reported already.
type exitCode int

const (
	exitFailed      exitCode = 1
	exitInvalid     exitCode = 2
	exitCouldNotRun exitCode = 3
	exitInterrupted exitCode = 130
)

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// Main runs one command and returns its exit status. Ending ctx interrupts it.
func Main(ctx context.Context, env Env) int {
	root := &cobra.Command{
		Use:           "trainspec",
		Short:         "Test model training with a few lines of HCL",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("trainspec {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(
		auditCommand(env), watchCommand(env), explainCommand(env), runCommand(env), validateCommand(env), listCommand(env), fmtCommand(env), initCommand(env), lspCommand(env),
		mergeCommand(env), doctorCommand(env), versionCommand(env),
		importCommand(env), inspectCommand(env), mutateCommand(env), serveCommand(env),
	)
	root.SetArgs(env.Args)
	root.SetIn(env.Stdin)
	root.SetOut(env.Stdout)
	root.SetErr(env.Stderr)

	var code exitCode
	if err := root.ExecuteContext(ctx); err != nil && !errors.As(err, &code) {
		code = env.fail(exitInvalid, err)
	}
	return int(code)
}

// fail reports an error that is not a diagnostic.
func (env Env) fail(code exitCode, err error) exitCode {
	env.console(env.Stderr).Line("trainspec: " + err.Error())
	return code
}

func (env Env) getenv(name string) string {
	value, _ := env.LookupEnv(name)
	return value
}

func (env Env) console(out io.Writer) *interp.Console {
	style := interp.Style{Verbose: env.verbose}
	style.Dir, _ = os.Getwd() // without it, paths stay absolute
	if file, ok := out.(*os.File); ok && env.getenv("TERM") != "dumb" && term.IsTerminal(int(file.Fd())) {
		style.Color = env.getenv("NO_COLOR") == ""
		style.Width, _, _ = term.GetSize(int(file.Fd())) // without a size, lines are plain
	}
	if env.getenv("GITHUB_ACTIONS") == "true" {
		style.Workspace = cmp.Or(env.getenv("GITHUB_WORKSPACE"), ".")
	}
	return interp.NewConsole(out, style)
}

func (env Env) printJSON(value any) error {
	encoder := json.NewEncoder(env.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// println writes a line that may hold users' text.
func (env Env) println(format string, args ...any) {
	env.console(env.Stdout).Line(spec.Printable(fmt.Sprintf(format, args...)))
}
