package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/trainspec/trainspec/docs/rules"
	"github.com/trainspec/trainspec/interp"
	"github.com/trainspec/trainspec/runtime"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

func auditCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit [flags] -- COMMAND...",
		Short: "Watch a few steps of any PyTorch script, and say what is wrong with it",
		Long: "Watch a few steps of any PyTorch script, and say what is wrong with it.\n\n" +
			"The script needs no change, no spec and no log. It is stopped once it has taken its steps.\n" +
			"Your files stay as they are: what it writes, renames or deletes changes only its own view of them.\n" +
			"Exit status: 0 no error was found, 1 one was, 2 the call is invalid, 3 the script could not be audited, 130 interrupted.",
		Example:               "  trainspec audit -- python train.py\n  trainspec audit --epochs 2 --resume '--resume {checkpoint}' -- python train.py\n  trainspec audit --steps 6 --allow eval_mode -- torchrun --nproc-per-node 2 train.py",
		DisableFlagsInUseLine: true,
	}
	script := interp.Script{LookupEnv: env.LookupEnv, Environ: env.Environ}
	waivable := append(rules.Names(),
		spec.NonfiniteLoss, spec.NonfiniteGradient, spec.NonfiniteWeights, spec.NoSupervisedTokens, spec.UnmovedWeights, spec.MissingSteps, spec.NotResumed)
	// What follows the command's first word is the script's, also without a --.
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().IntVar(&script.Steps, "steps", 4, "stop the script after `N` optimiser steps; with --epochs, only if this is given")
	cmd.Flags().IntVar(&script.Epochs, "epochs", 0, "carry the script through `N` epochs, each cut to a few batches, with its evaluations and saves")
	resume := cmd.Flags().String("resume", "", "start the script again with these further `ARGS`, in which {checkpoint} is the one that it wrote; '' if it finds that itself")
	checkAllowed := addAllow(cmd, &script.Allow, waivable)
	cmd.Flags().StringSliceVar(&script.Require, "require", nil, "exit with status 3 if this `RULE` is not checked; may be repeated")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("require", cobra.FixedCompletions(rules.Names(), cobra.ShellCompDirectiveNoFileComp)))
	cmd.Flags().DurationVar(&script.Timeout, "timeout", 30*time.Minute, "give up after this `DURATION`, such as 90s; 0 never does")
	cmd.Flags().DurationVar(&script.HangTimeout, "hang-timeout", job.DefaultHangTimeout, "give up on a script that, after its first step, neither computes nor writes for this `DURATION`")
	cmd.Flags().StringArrayVar(&script.KeepWrites, "keep-writes", nil, "let the script really change this file or folder (`PATH`), as for a download; may be repeated")
	cmd.Flags().StringVar(&script.Record, "record", "", "keep a small record of the run in `FILE`, for --against")
	cmd.Flags().StringVar(&script.Against, "against", "", "fail if the run trains otherwise than the one that --record kept in `FILE`")
	dataset := addDatasetFlags(cmd)
	addVerbose(cmd, &env)
	reports, out, device := addReportFiles(cmd), addOut(cmd), addDevice(cmd)
	cmd.Flags().Lookup("device").Usage = "cpu hides the GPUs from the script, and cuda insists that it uses one"

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		unrequirable := slices.IndexFunc(script.Require, func(name string) bool { return rules.Text(name) == "" })
		switch {
		case len(args) == 0 || args[0] == "":
			return errors.New("audit needs a command, as in: trainspec audit -- python train.py")
		case script.Steps < 1:
			return errors.New("--steps must be at least 1")
		case script.Epochs < 1 && cmd.Flags().Changed("epochs"):
			return errors.New("--epochs must be at least 1")
		case script.Timeout < 0:
			return errors.New("--timeout must not be negative")
		case script.HangTimeout <= 0:
			return errors.New("--hang-timeout must be above 0")
		case slices.Contains(script.KeepWrites, ""):
			return errors.New("--keep-writes needs a path")
		case script.Record == "" && cmd.Flags().Changed("record"), script.Against == "" && cmd.Flags().Changed("against"):
			return errors.New("--record and --against need a file")
		case script.Record != "" && job.ResolvePath(script.Record) == job.ResolvePath(script.Against):
			return errors.New("--record would replace the record that --against compares with; give it another file")
		case unrequirable >= 0:
			return fmt.Errorf("there is no rule %q; --require takes %s", script.Require[unrequirable], strings.Join(rules.Names(), ", "))
		case checkAllowed() != nil:
			return checkAllowed()
		}
		if script.Epochs > 0 && !cmd.Flags().Changed("steps") {
			script.Steps = 0
		}
		if cmd.Flags().Changed("resume") {
			words, err := shellquote.Split(*resume)
			if err != nil {
				return fmt.Errorf("--resume: %w", err)
			}
			script.Resume = new(append([]string{}, words...))
		}
		script.Command = args
		// A prompt would go unseen, so a terminal is not passed on.
		stdin, isFile := env.Stdin.(*os.File)
		script.PassStdin = isFile && !term.IsTerminal(int(stdin.Fd()))
		if script.Dir, err = os.Getwd(); err != nil {
			return err
		}
		if err := cmp.Or(dataset.apply(&script), script.CheckProject(), runtime.CheckRecords(job.Job{Record: script.Record, Against: script.Against})); err != nil {
			return err
		}
		if err := reports.clear(); err != nil {
			return err
		}
		runner, console := runtime.NewRunner(device.String()), env.console(env.Stdout)
		defer runner.Close()
		report := interp.Audit(cmd.Context(), script, runner, interp.Options{OutDir: *out, Console: console})
		console.Summary(report)
		return reports.conclude(env, report)
	}
	return cmd
}
