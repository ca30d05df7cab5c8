package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/interp"
	"github.com/trainspec/trainspec/runtime"
	"github.com/trainspec/trainspec/runtime/job"
)

func mutateCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mutate [PATH...]",
		Short: "Inject known training bugs, and say which the tests catch",
		Long: "Inject known training bugs, and say which the tests catch.\n\n" +
			"The tests must pass as they are. The exit status is 1 if a fault survives, 2 if none applies, and otherwise as for run.",
	}
	flags, out, jobs := addSuiteFlags(cmd), addOut(cmd), addJobs(cmd)
	names := cmd.Flags().StringSlice("fault", nil, "only the fault with this `NAME` or number; may be repeated")
	jsonFile := addReportFile(cmd, "json", "each fault's fate as JSON", interp.WriteMutations)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("fault", cobra.FixedCompletions(faultNames(), cobra.ShellCompDirectiveNoFileComp)))

	cmd.RunE = flags.withRunner(func(ctx context.Context, paths []string, runner *runtime.Runner) error {
		faults, err := chooseFaults(*names)
		if err := cmp.Or(err, jsonFile.clear()); err != nil {
			return err
		}
		console := env.console(env.Stdout)
		plan, loadErr := flags.load(ctx, env, paths, runner, console)
		mutations := interp.Mutate(ctx, plan, runner,
			interp.Mutator{Faults: faults, Applies: runtime.Applies, Run: runner.RunMutant},
			interp.Options{Selection: *flags.selection, OutDir: *out, Jobs: int(*jobs), Console: console, Rerun: flags.rerunner(plan)})
		mutations.Unmutated.Version = version()
		if len(mutations.Faults) > 0 {
			console.Score(mutations)
		}
		if err := jsonFile.write(mutations); err != nil {
			return env.fail(exitCouldNotRun, err)
		}
		return cmp.Or(loadErr, outcomeOfMutations(mutations))
	})
	return cmd
}

func outcomeOfMutations(m *interp.Mutations) error {
	switch unmutated := outcomeOf(m.Unmutated); {
	case m.Interrupted:
		return exitInterrupted
	case unmutated != nil:
		return unmutated
	case m.Unmutated.Status() == interp.Skip:
		return errors.New("no case ran, so no fault was tried")
	case m.Count(interp.Survived) > 0:
		return exitFailed
	case m.Count(interp.Caught) == 0:
		return errors.New("no fault applies to these tests, so nothing was measured")
	}
	return nil
}

func chooseFaults(names []string) ([]job.Fault, error) {
	all := runtime.Faults()
	if len(names) == 0 {
		return all, nil
	}
	var chosen []job.Fault
	for _, name := range names {
		i := slices.IndexFunc(all, func(f job.Fault) bool { return f.Name == name || strconv.Itoa(f.Number) == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no fault %q; the faults are %s", name, strings.Join(faultNames(), ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func faultNames() []string {
	return lists.Map(runtime.Faults(), func(f job.Fault) string { return f.Name })
}
