package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/trainspec/trainspec/interp"
	"github.com/trainspec/trainspec/runtime"
	"github.com/trainspec/trainspec/spec"
)

type runFlags struct {
	suiteFlags
	reports                 reportFiles
	out                     *string
	jobs                    *jobs
	failFast, watch, update bool
}

func runCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [PATH...]",
		Short: "Train each test's runs and check their results",
		Long: "Train each test's runs and check their results.\n\n" +
			"A directory stands for its suite and those beneath it, and a file for its own tests.\n" +
			"Exit status: 0 passed, 1 a test failed, 2 a spec or the call is invalid, 3 a run could not be carried out, 130 interrupted.",
		Example: "  trainspec run specs/\n  trainspec run specs/ --filter packing --var steps=4 --html report.html",
	}
	flags := &runFlags{suiteFlags: addSuiteFlags(cmd), reports: addReportFiles(cmd), out: addOut(cmd), jobs: addJobs(cmd)}
	addVerbose(cmd, &env)
	cmd.Flags().BoolVar(&flags.failFast, "fail-fast", false, "stop after the first case that fails")
	cmd.Flags().BoolVar(&flags.watch, "watch", false, "run again whenever a spec or a local input changes")
	cmd.Flags().BoolVar(&flags.update, "update", false, "write snapshots and audits' records, in place of comparing with them")

	cmd.RunE = flags.withRunner(func(ctx context.Context, paths []string, runner *runtime.Runner) error {
		if err := flags.reports.clear(); err != nil {
			return err
		}
		return flags.run(ctx, env, paths, runner)
	})
	return cmd
}

// run goes through the suites once, or under --watch until it is interrupted.
func (f *runFlags) run(ctx context.Context, env Env, paths []string, runner *runtime.Runner) error {
	console := env.console(env.Stdout)
	for {
		plan, loadErr := f.load(ctx, env, paths, runner, console)
		if !f.watch {
			return f.carryOut(ctx, env, plan, loadErr, runner, console)
		}
		watched := newWatcher(paths, plan)
		if err := f.carryOut(ctx, env, plan, loadErr, runner, console); ctx.Err() != nil {
			return cmp.Or[error](err, exitInterrupted)
		}
		env.println("Watching for changes. Ctrl-C stops.")
		if !watched.waitForChange(ctx) {
			return exitInterrupted
		}
		env.println("")
	}
}

func (f *runFlags) carryOut(ctx context.Context, env Env, plan *spec.Plan, loadErr error, runner *runtime.Runner, console *interp.Console) error {
	report := interp.Run(ctx, plan, runner, interp.Options{
		Selection: *f.selection, OutDir: *f.out, FailFast: f.failFast, Jobs: int(*f.jobs), Update: f.update, Version: version(),
		Console: console, Rerun: f.rerunner(plan), Locate: runner.Locate,
	})
	console.Summary(report)
	return cmp.Or(loadErr, f.reports.conclude(env, report))
}
