package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/trainspec/trainspec/interp"
)

func mergeCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "merge REPORT.json...",
		Short:   "Join the JSON reports of shards, and exit as one run of them all would",
		Example: "  trainspec merge shard-*.json --junit junit.xml --html report.html",
		Args:    cobra.MinimumNArgs(1),
	}
	reports := addReportFiles(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		var parts []*interp.Report
		for _, path := range args {
			text, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			part, err := interp.ReadJSON(text)
			if err != nil {
				return fmt.Errorf("%s is not a finished report of trainspec run --json: %w", path, err)
			}
			parts = append(parts, part)
		}
		merged := interp.Merge(parts)
		console := env.console(env.Stdout)
		for _, verdict := range merged.Cases {
			console.Verdict(verdict)
		}
		console.Summary(merged)
		return reports.conclude(env, merged)
	}
	return cmd
}
