package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/trainspec/trainspec/interp"
)

// reportFile is a flag such as --json, which names a file to write a T to.
type reportFile[T any] struct {
	flag   string
	path   *string
	render func(io.Writer, T) error
}

func addReportFile[T any](cmd *cobra.Command, flag, what string, render func(io.Writer, T) error) reportFile[T] {
	return reportFile[T]{flag, cmd.Flags().String(flag, "", "write "+what+" to `FILE`"), render}
}

type reportFiles []reportFile[*interp.Report]

func addReportFiles(cmd *cobra.Command) reportFiles {
	return reportFiles{
		addReportFile(cmd, "json", "every verdict and result as JSON", interp.WriteJSON),
		addReportFile(cmd, "junit", "JUnit XML", interp.WriteJUnit),
		addReportFile(cmd, "html", "one page with the verdicts, curves and specs", interp.WriteHTML),
	}
}

// clear removes the files before training, so that a bad path shows at once and an old report never passes for a new one.
func (files reportFiles) clear() error {
	for _, file := range files {
		if err := file.clear(); err != nil {
			return err
		}
	}
	return nil
}

// conclude writes the files, and returns the report's exit code, or nil for a pass.
func (files reportFiles) conclude(env Env, report *interp.Report) error {
	report.Version = version()
	outcome := outcomeOf(report)
	for _, file := range files {
		if err := file.write(report); err != nil {
			outcome = env.fail(exitCouldNotRun, err)
		}
	}
	return outcome
}

func (f reportFile[T]) write(report T) error {
	if *f.path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := f.render(&content, report); err != nil {
		return fmt.Errorf("--%s: %w", f.flag, err)
	}
	return f.save(content.Bytes())
}

func (f reportFile[T]) clear() error {
	if err := f.save(nil); err != nil || !isReplaceable(*f.path) {
		return err
	}
	_ = os.Remove(*f.path) // then it stays empty
	return nil
}

// save replaces the file at once, so that nobody reads half a report.
func (f reportFile[T]) save(content []byte) error {
	switch {
	case *f.path == "":
		return nil
	case strings.EqualFold(filepath.Ext(*f.path), ".hcl"):
		return fmt.Errorf("--%s takes the file to write, and %s is a spec", f.flag, *f.path)
	}
	err := os.MkdirAll(filepath.Dir(*f.path), 0o755)
	// A link, a device such as /dev/stdout and a mounted file can only be written in place.
	inPlace := !isReplaceable(*f.path)
	if err == nil && !inPlace {
		// On a full disk, the last whole report is better than half of this one.
		err = renameio.WriteFile(*f.path, content, 0o644, renameio.WithTempDir(filepath.Dir(*f.path)))
		inPlace = err != nil && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT)
	}
	if inPlace {
		err = os.WriteFile(*f.path, content, 0o644)
	}
	if err != nil {
		return fmt.Errorf("--%s: %w", f.flag, err)
	}
	return nil
}

func isReplaceable(path string) bool {
	info, err := os.Lstat(path)
	return err != nil || info.Mode().IsRegular()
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
