package spec

import (
	"context"
	"io"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/format"
	"github.com/trainspec/trainspec/spec/internal/lsp"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// Format lists the specs at paths that are not in the canonical layout, and with write rewrites them.
func Format(paths []string, write bool) (changed []string, problems Diagnostics) {
	diags := diag.NewCollector(diag.Sources{})
	for _, target := range syntax.Discover(paths, diags) {
		for _, file := range target.Files {
			if format.File(file, write, diags) {
				changed = append(changed, file)
			}
		}
	}
	return changed, diags.List()
}

// CommandSecret is a part of one of a command's words.
type CommandSecret = diag.CommandSecret

// FindSecrets finds the parts of a command that no spec or report may hold. They are in order.
func FindSecrets(command []string) []CommandSecret { return diag.FindSecrets(command) }

// ServeLanguage speaks the Language Server Protocol until the client leaves or ctx ends.
// It returns an error where the protocol asks for exit status 1.
func ServeLanguage(ctx context.Context, in io.Reader, out io.Writer) error {
	return lsp.Serve(ctx, in, out)
}
