package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainspec/trainspec/interp"
)

// reportFile is one of --json, --junit and --html.
type reportFile struct {
	flag   string
	path   *string
	render func(io.Writer, *interp.Report) error
}

type reportFiles []reportFile

func addReportFiles(cmd *cobra.Command) reportFiles {
	add := func(flag, what string, render func(io.Writer, *interp.Report) error) reportFile {
		return reportFile{flag, cmd.Flags().String(flag, "", "write "+what+" to `FILE`"), render}
	}
	return reportFiles{
		add("json", "every verdict and result as JSON", interp.WriteJSON),
		add("junit", "JUnit XML", interp.WriteJUnit),
		add("html", "one page with the verdicts, curves and specs", interp.WriteHTML),
	}
}

// clear empties the files before training, so that a bad path shows at once and an old report never passes for a new one.
func (files reportFiles) clear() error {
	for _, file := range files {
		if err := file.save(nil); err != nil {
			return err
		}
	}
	return nil
}

// conclude writes the files, and returns the report's exit code, or nil for a pass.
func (files reportFiles) conclude(env Env, report *interp.Report) error {
	outcome := outcomeOf(report)
	for _, file := range files {
		if err := file.write(report); err != nil {
			outcome = env.fail(exitCouldNotRun, err)
		}
	}
	return outcome
}

func (f reportFile) write(report *interp.Report) error {
	if *f.path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := f.render(&content, report); err != nil {
		return fmt.Errorf("--%s: %w", f.flag, err)
	}
	return f.save(content.Bytes())
}

func (f reportFile) save(content []byte) error {
	switch {
	case *f.path == "":
		return nil
	case strings.EqualFold(filepath.Ext(*f.path), ".hcl"):
		return fmt.Errorf("--%s takes the file to write, and %s is a spec", f.flag, *f.path)
	}
	err := os.MkdirAll(filepath.Dir(*f.path), 0o755)
	if err == nil {
		err = os.WriteFile(*f.path, content, 0o644)
	}
	if err != nil {
		return fmt.Errorf("--%s: %w", f.flag, err)
	}
	return nil
}

func outcomeOf(report *interp.Report) error {
	switch {
	case report.Interrupted:
		return exitInterrupted
	case report.Diagnostics.HasErrors():
		return exitInvalid
	case report.Status() == interp.Error:
		return exitCouldNotRun
	case report.Status() == interp.Fail:
		return exitFailed
	}
	return nil
}
