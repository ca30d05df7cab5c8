package cli

import (
	"github.com/spf13/cobra"

	"github.com/trainspec/trainspec/spec"
)

func fmtCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{Use: "fmt [PATH...]", Short: "Rewrite specs in the canonical layout, and name those that changed"}
	check := cmd.Flags().Bool("check", false, "change nothing, and exit with status 1 if a file would change")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		changed, problems := spec.Format(specPaths(args), !*check)
		for _, file := range changed {
			env.println("%s", file)
		}
		env.console(env.Stderr).Diagnostics(problems)
		switch {
		case problems.HasErrors():
			return exitInvalid
		case *check && len(changed) > 0:
			return exitFailed
		}
		return nil
	}
	return cmd
}
