package cli

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"slices"

	"github.com/spf13/cobra"

	"github.com/trainspec/trainspec/docs/rules"
	"github.com/trainspec/trainspec/interp"
	"github.com/trainspec/trainspec/runtime"
)

// These are a shell's statuses for a command that cannot be run.
const exitNotRunnable, exitNotFound exitCode = 126, 127

type watchFlags struct {
	script      interp.Script
	every       int
	stopOnError bool
	reports     reportFiles
	out         *string
	// judge is the watch's directory, in the process that judges. That is this command again, so that it can fail alone.
	judge string
}

func watchCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch [flags] -- COMMAND...",
		Short: "Stay with a real run to its end, and say what goes wrong in it",
		Long: "Stay with a real run to its end, and say what goes wrong in it.\n\n" +
			"It checks the first steps, those around each evaluation, save, load and new epoch, and samples in between.\n" +
			"The run is left as it is: its files are really written, and its input, output and signals pass through.\n" +
			"Exit status: the command's own, or 1 if --stop-on-error has stopped it.",
		Example:               "  trainspec watch -- python train.py\n  trainspec watch --stop-on-error --html run.html -- torchrun --nproc-per-node 8 train.py",
		DisableFlagsInUseLine: true,
	}
	f := &watchFlags{script: interp.Script{LookupEnv: env.LookupEnv, Environ: env.Environ}, reports: addReportFiles(cmd), out: addOut(cmd)}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().Lookup("out").Usage = "keep the latest recordings under `DIR`; hosts that share it are judged together"
	cmd.Flags().IntVar(&f.every, "every", 1000, "check two steps after every `N`")
	cmd.Flags().BoolVar(&f.stopOnError, "stop-on-error", false, "end the run at the first error, and let it save")
	cmd.Flags().StringVar(&f.judge, "judge", "", "")
	cobra.CheckErr(cmd.Flags().MarkHidden("judge"))
	checkAllowed := addAllow(cmd, &f.script.Allow, rules.Names())
	addVerbose(cmd, &env)

	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		f.script.Command = args
		switch f.script.Dir, err = os.Getwd(); {
		case f.judge != "":
			return f.follow(env)
		case len(args) == 0 || args[0] == "":
			return errors.New("watch needs a command, as in: trainspec watch -- python train.py")
		case slices.ContainsFunc(f.reports, func(file reportFile[*interp.Report]) bool { return *file.path == "/dev/stdout" }):
			return errors.New("the standard output is the command's own; write the report to a file")
		case f.every < 1:
			return errors.New("--every must be at least 1")
		}
		if err := cmp.Or(err, checkAllowed(), f.script.CheckProject(), f.reports.clear()); err != nil {
			return err
		}
		return f.relay(env)
	}
	return cmd
}

// relay runs the command, watched if that can be done.
func (f *watchFlags) relay(env Env) error {
	command := runtime.RealCommand(f.script.Command, env.Environ)
	command.Stdin, command.Stdout, command.Stderr = env.Stdin, env.Stdout, env.Stderr
	judge, added, err := f.prepare(env)
	if command.Env = slices.Concat(command.Env, added); err != nil {
		env.console(env.Stderr).Line("trainspec: the run goes unwatched: " + err.Error())
	}
	switch outcome, err := runtime.Relay(command, judge); {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return env.fail(exitNotFound, err)
	case err != nil:
		return env.fail(exitNotRunnable, err)
	case outcome.HasStopped:
		return env.fail(exitFailed, errors.New("the run was stopped, because of the error above"))
	case outcome.LostCompanion:
		env.console(env.Stderr).Line("trainspec: the process that judges was lost, so the run was not checked to its end")
		fallthrough
	default:
		return exitCode(outcome.Repeat())
	}
}

func (f *watchFlags) prepare(env Env) (judge *exec.Cmd, added []string, err error) {
	self, selfErr := os.Executable()
	root, err := interp.WatchRoot(*f.out)
	if err := cmp.Or(selfErr, err); err != nil {
		return nil, nil, err
	}
	dir, added, err := runtime.PrepareWatch(root, f.every)
	if err != nil {
		return nil, nil, err
	}
	flags := slices.Index(env.Args, "watch") + 1
	judge = exec.Command(self, slices.Concat(env.Args[:flags], []string{"--judge", dir}, env.Args[flags:])...)
	judge.Stderr = env.Stderr
	return judge, added, nil
}
