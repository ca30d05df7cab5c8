package cli

import (
	"github.com/spf13/cobra"

	"github.com/trainspec/trainspec/spec"
)

func lspCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lsp",
		Short: "Serve an editor over the Language Server Protocol, on standard input and output",
		Args:  cobra.NoArgs,
		Run:   func(cmd *cobra.Command, _ []string) { spec.ServeEditor(cmd.Context(), env.Stdin, env.Stdout) },
	}
	cmd.Flags().Bool("stdio", true, "use standard input and output, the only transport; some clients always pass this")
	return cmd
}
