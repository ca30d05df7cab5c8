package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainspec/trainspec/runtime"
)

func listCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{Use: "list [PATH...]", Short: "Print the cases that run would go through, one a line"}
	flags := addSuiteFlags(cmd)
	cmd.RunE = flags.withRunner(func(ctx context.Context, paths []string, runner *runtime.Runner) error {
		console := env.console(env.Stderr)
		plan, loadErr := flags.load(ctx, env, paths, runner, console)
		cases, diagnostics := flags.selection.Of(plan)
		console.Diagnostics(diagnostics)
		if diagnostics.HasErrors() {
			return cmp.Or[error](loadErr, exitInvalid)
		}
		for _, c := range cases {
			line := c.Suite + "  " + c.Name
			if len(c.Tags) > 0 {
				line += "  tags: " + strings.Join(c.Tags, ",")
			}
			if c.Skipped {
				line += "  skipped: " + c.SkipReason
			}
			plan.Redact(&line)
			env.println("%s", line)
		}
		return nil
	})
	return cmd
}
