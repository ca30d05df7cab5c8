package cli

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainspec/trainspec/interp"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// suiteFlags decide which cases there are. run and list share them, so that list shows what run would do.
type suiteFlags struct {
	vars      variables
	device    *device
	selection *interp.Selection
}

func addSuiteFlags(cmd *cobra.Command) suiteFlags {
	return suiteFlags{vars: addVariables(cmd), device: addDevice(cmd), selection: addSelection(cmd)}
}

// load returns an exit code as its error.
func (f suiteFlags) load(ctx context.Context, env Env, paths []string, runtime interp.Runtime, console *interp.Console) (*spec.Plan, error) {
	plan, err := spec.Load(paths, spec.Options{Vars: f.vars, LookupEnv: env.LookupEnv, Device: func() (spec.Device, error) {
		found, err := runtime.Device(ctx, func(event job.Event) { console.Progress("device", event) })
		return spec.Device(found), err
	}})
	switch {
	case err == nil:
		return plan, nil
	case ctx.Err() != nil:
		return &spec.Plan{Diagnostics: spec.Diagnostics{{Severity: spec.Error, Summary: "Interrupted"}}}, exitInterrupted
	}
	return &spec.Plan{Diagnostics: spec.Diagnostics{{Severity: spec.Error, Summary: "Cannot find the device", Detail: err.Error()}}}, exitCouldNotRun
}

// rerun is the shell command that runs one case as this invocation did.
func (f suiteFlags) rerun(c *spec.Case) string {
	file := c.Location.File
	if strings.HasPrefix(file, "-") {
		file = "./" + file
	}
	words := []string{"trainspec", "run", file, "--filter", "^" + regexp.QuoteMeta(c.Name) + "$"}
	for _, name := range slices.Sorted(maps.Keys(f.vars)) {
		words = append(words, "--var", name+"="+f.vars[name])
	}
	if f.device.String() != devices[0] {
		words = append(words, "--device", f.device.String())
	}
	for i, word := range words {
		words[i] = shellQuote(word)
	}
	return strings.Join(words, " ")
}

var plainWord = regexp.MustCompile(`^[\w./=,:+-]+$`)

func shellQuote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
