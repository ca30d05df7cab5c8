package cli

import (
	_ "embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

//go:embed starter.hcl
var starter []byte

func initCommand(env Env) *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a starter suite that needs no model and no data (default: specs)",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir := "specs"
			if len(args) == 1 {
				dir = args[0]
			}
			path, err := writeStarter(dir)
			if err == nil {
				env.println("Wrote %s. Run it with: trainspec run %s", path, shellQuote(dir))
			}
			return err
		},
	}
}

// writeStarter keeps out of an existing suite, whose names the starter's could clash with.
func writeStarter(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	if existing, _ := fs.Glob(os.DirFS(dir), "*.hcl"); len(existing) > 0 { // the pattern is well formed
		return "", fmt.Errorf("%s holds a suite already (%s); name another directory", dir, existing[0])
	}
	path := filepath.Join(dir, "starter.hcl")
	return path, os.WriteFile(path, starter, 0o644)
}
