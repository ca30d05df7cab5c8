// Package format lays specs out in HCL's canonical style.
package format

import (
	"bytes"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// Text returns the formatted text with the line endings that it had, or nil if nothing changes or it does not parse.
func Text(name string, raw []byte, diags *diag.Collector) []byte {
	text, err := syntax.Normalize(bytes.NewReader(raw))
	if err != nil {
		report(diags, name, err)
		return nil
	}
	diags.Sources[name] = text
	if _, problems := syntax.Parse(name, text); problems.HasErrors() {
		diags.AddHCL(problems)
		return nil
	}
	formatted := hclwrite.Format(text)
	if bytes.Equal(formatted, text) {
		return nil
	}
	if bytes.Contains(raw, []byte("\r\n")) {
		return bytes.ReplaceAll(formatted, []byte("\n"), []byte("\r\n"))
	}
	return formatted
}

// File reports whether formatting changes the file, and with write makes the change.
func File(name string, write bool, diags *diag.Collector) bool {
	raw, err := os.ReadFile(name)
	if err != nil {
		report(diags, name, err)
		return false
	}
	formatted := Text(name, raw, diags)
	if formatted != nil && write {
		if err := replace(name, formatted); err != nil {
			report(diags, name, err)
			return false
		}
	}
	return formatted != nil
}

func report(diags *diag.Collector, name string, err error) {
	diags.Errorf(hcl.Range{}, "Cannot format "+name, "%v.", err)
}

// replace renames a finished copy over the file, so that a full disk cannot cost the user a spec.
func replace(name string, text []byte) error {
	target, err := filepath.EvalSymlinks(name)
	if err != nil {
		return err
	}
	return renameio.WriteFile(target, text, 0o644) // an existing file keeps its mode
}
