package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainspec/trainspec/runtime"
)

func doctorCommand(env Env) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Say what was found for training, and how to mend what was not",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var outcome error
			for _, finding := range runtime.Doctor(cmd.Context()) {
				mark := "ok"
				if !finding.OK && finding.Required {
					mark, outcome = "FAIL", exitCouldNotRun
				} else if !finding.OK {
					mark = "--"
				}
				env.println("%-4s  %s: %s", mark, finding.Topic, finding.Found)
				for line := range strings.Lines(finding.Mend) {
					env.println("      %s", strings.TrimSuffix(line, "\n"))
				}
			}
			if cmd.Context().Err() != nil {
				return exitInterrupted
			}
			return outcome
		},
	}
}
