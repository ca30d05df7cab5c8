package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainspec/trainspec/interp"
	"github.com/trainspec/trainspec/runtime/job"
)

var auditedFormats = []string{"text", "alpaca", "chat", "completion", "preference", "tokens"}

// hubID is owner/name, with an optional subset or file.
var hubID = regexp.MustCompile(`^\w[\w.-]*/(\w[\w-]*(\.\d[\w.-]*)?|\w[\w.-]*/.+)$`)

// datasetFlags say what an audited script's samples should be.
type datasetFlags struct{ source, format, tokenizer string }

func addDatasetFlags(cmd *cobra.Command) *datasetFlags {
	f := &datasetFlags{}
	cmd.Flags().StringVar(&f.source, "dataset", "", "hold the script's samples against the rows of this file, folder or Hub id (`SOURCE`)")
	cmd.Flags().StringVar(&f.format, "format", "", "the dataset's `FORMAT`: "+strings.Join(auditedFormats, ", "))
	cmd.Flags().StringVar(&f.tokenizer, "tokenizer", "", "tokenise the dataset with this folder or Hub id (`SOURCE`), and not as the script does")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(auditedFormats, cobra.ShellCompDirectiveNoFileComp)))
	return f
}

func (f *datasetFlags) apply(script *interp.Script) (err error) {
	switch {
	case *f == datasetFlags{}:
		return nil
	case f.source == "":
		return errors.New("--format and --tokenizer need --dataset")
	case !slices.Contains(auditedFormats, f.format):
		return fmt.Errorf("--dataset needs --format, which is one of %s", strings.Join(auditedFormats, ", "))
	}
	script.Require = append(script.Require, "differs_from_dataset")
	script.Dataset = &job.Dataset{Format: f.format, AppendEOS: f.format != "tokens"}
	if script.Dataset.Source, err = pathOrHubID("--dataset", f.source); err != nil {
		return err
	}
	if script.Tokenizer = f.tokenizer; f.tokenizer != "" && f.tokenizer != "bytes" {
		script.Tokenizer, err = pathOrHubID("--tokenizer", f.tokenizer)
	}
	return err
}

// pathOrHubID prefers what is on the disk, as Python's libraries do.
func pathOrHubID(flag, text string) (string, error) {
	_, err := os.Stat(text)
	switch {
	case err == nil:
		return filepath.Abs(text)
	case hubID.MatchString(text):
		return text, nil
	}
	return "", fmt.Errorf("%s is neither a Hub id, as owner/name, nor a path: %w", flag, err)
}
