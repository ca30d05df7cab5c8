package cli

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainspec/trainspec/docs/rules"
	"github.com/trainspec/trainspec/interp"
)

// variables is the repeatable --var flag.
type variables map[string]string

func addVariables(cmd *cobra.Command) variables {
	vars := variables{}
	cmd.Flags().Var(vars, "var", "set a variable; may be repeated")
	return vars
}

func (v variables) Type() string   { return "NAME=VALUE" }
func (v variables) String() string { return "" }

func (v variables) Set(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok || name == "" {
		return fmt.Errorf("write it as %s", v.Type())
	}
	v[name] = value
	return nil
}

// device is the --device flag.
type device string

var devices = []string{"auto", "cpu", "cuda"}

func addDevice(cmd *cobra.Command) *device {
	d := new(device(devices[0]))
	cmd.Flags().Var(d, "device", "where the built-in trainer runs")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("device", cobra.FixedCompletions(devices, cobra.ShellCompDirectiveNoFileComp)))
	return d
}

func (d *device) Type() string   { return strings.Join(devices, "|") }
func (d *device) String() string { return string(*d) }

func (d *device) Set(text string) error {
	if !slices.Contains(devices, text) {
		return fmt.Errorf("it must be one of %s", d.Type())
	}
	*d = device(text)
	return nil
}

// shard is the --shard flag, which fills in its selection.
type shard struct{ selection *interp.Selection }

func addSelection(cmd *cobra.Command) *interp.Selection {
	selection := &interp.Selection{}
	cmd.Flags().StringVar(&selection.Filter, "filter", "", "only cases whose name matches `REGEXP`, or is exactly that")
	cmd.Flags().StringSliceVar(&selection.Tags, "tag", nil, "only tests with this `TAG`; may be repeated, for any of several")
	cmd.Flags().Var(shard{selection}, "shard", "only part I of N of the cases, counting from 1")
	return selection
}

func (s shard) Type() string   { return "I/N" }
func (s shard) String() string { return "" }

func (s shard) Set(text string) error {
	before, after, _ := strings.Cut(text, "/")
	index, indexErr := strconv.Atoi(before)
	count, countErr := strconv.Atoi(after)
	if indexErr != nil || countErr != nil || index < 1 || index > count {
		return fmt.Errorf("write it as %s with I from 1 to N, such as 1/4", s.Type())
	}
	s.selection.Shard = &interp.Shard{Index: index, Count: count}
	return nil
}

// jobs is the --jobs flag.
type jobs int

func addJobs(cmd *cobra.Command) *jobs {
	n := new(jobs(runtime.GOMAXPROCS(0)))
	cmd.Flags().VarP(n, "jobs", "j", "run up to N cases at once, as far as memory allows")
	cmd.Flags().Lookup("jobs").DefValue = "one for each core"
	return n
}

func (n *jobs) Type() string   { return "N" }
func (n *jobs) String() string { return strconv.Itoa(int(*n)) }

func (n *jobs) Set(text string) error {
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 {
		return errors.New("it must be a whole number, at least 1")
	}
	*n = jobs(count)
	return nil
}

// addAllow gives the check of what the flag was given.
func addAllow(cmd *cobra.Command, allowed *[]string, waivable []string) func() error {
	cmd.Flags().StringSliceVar(allowed, "allow", nil, "waive this `RULE`, or with RULE:PATTERN only for some tensors or modules; may be repeated")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("allow", cobra.FixedCompletions(waivable, cobra.ShellCompDirectiveNoFileComp)))
	return func() error {
		for _, text := range *allowed {
			if name, pattern, _ := strings.Cut(text, ":"); !slices.Contains(waivable, text) && (pattern == "" || rules.Text(name) == "") {
				return fmt.Errorf("there is no rule %q; --allow takes %s", text, strings.Join(waivable, ", "))
			}
		}
		return nil
	}
}

func addVerbose(cmd *cobra.Command, env *Env) {
	cmd.Flags().BoolVarP(&env.verbose, "verbose", "v", false, "show an audit's details: each rule's outcome, and why it was not checked")
}

func addOut(cmd *cobra.Command) *string {
	return cmd.Flags().String("out", ".trainspec", "keep the runs' logs, checkpoints and exports under `DIR`")
}

// specPaths defaults to the working directory.
func specPaths(args []string) []string {
	if len(args) == 0 {
		return []string{"."}
	}
	return args
}
