package cli

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

//go:embed starter.hcl
var starter string

func initCommand(env Env) *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR] [-- COMMAND...]",
		Short: "Write a spec that audits your script, or else one that needs no model and no data",
		Long: "Write a first spec into DIR, which is specs by default.\n\n" +
			"With a command, the spec audits it, as it runs from this directory. Without, it trains a tiny model on generated data.",
		Example:               "  trainspec init -- python train.py --config mine.yaml\n  trainspec init",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			dash := cmd.ArgsLenAtDash()
			var command []string
			if dash >= 0 {
				args, command = args[:dash], args[dash:]
			}
			dir, name, text := "specs", "starter.hcl", starter
			if len(args) > 1 {
				return errors.New("init takes one directory, and a command only after --, as in: trainspec init -- python train.py")
			} else if len(args) == 1 {
				dir = args[0]
			}
			secrets := &secretVariables{environ: env.Environ}
			if dash >= 0 {
				name = "audit.hcl"
				if text, err = scriptSpec(command, dir, secrets); err != nil {
					return err
				}
			}
			path, err := writeFirstSpec(dir, name, text)
			if err == nil {
				env.println("Wrote %s. Run it with: trainspec run %s", path, shellQuote(dir))
				for _, secret := range secrets.declared {
					env.println("The command's %s is not in the spec, which reads it from the environment variable %s.", secret.name, secret.env)
				}
			}
			return err
		},
	}
}

// writeFirstSpec keeps out of an existing suite, whose names the new spec's could clash with.
func writeFirstSpec(dir, name, text string) (string, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	if existing, _ := fs.Glob(os.DirFS(dir), "*.hcl"); len(existing) > 0 { // the pattern is well formed
		return "", fmt.Errorf("%s holds a suite already (%s); name another directory", dir, existing[0])
	}
	path := filepath.Join(dir, name)
	return path, os.WriteFile(path, []byte(text), 0o644)
}
