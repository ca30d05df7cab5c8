package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/trainspec/trainspec/docs/rules"
	"github.com/trainspec/trainspec/spec"
)

func explainCommand(env Env) *cobra.Command {
	return &cobra.Command{
		Use: "explain [RULE]", Short: "Say what an audit rule finds and how to fix that, or list the rules",
		Args: cobra.MaximumNArgs(1), ValidArgs: rules.Names(),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				for _, page := range rules.Pages() {
					env.println("%-24s%s", page.Name, page.Summary)
				}
				return nil
			}
			text := rules.Text(args[0])
			if text == "" {
				return fmt.Errorf("there is no audit rule %q.%s To list them, run: trainspec explain", args[0], spec.Suggest(args[0], rules.Names()))
			}
			_, err := fmt.Fprint(env.Stdout, text)
			return err
		},
	}
}
