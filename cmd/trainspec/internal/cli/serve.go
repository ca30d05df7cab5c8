package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trainspec/trainspec/interp"
	"github.com/trainspec/trainspec/runtime"
	"github.com/trainspec/trainspec/spec"
)

// request asks for the cases of File, or to run one of them. Files are loaded together, and include it.
type request struct {
	Files []string `json:"files"`
	File  string   `json:"file"`
	Run   *caseID  `json:"run"`
}

// caseID has a place among its file's cases, because names that differ only in a secret look the same.
type caseID struct {
	Place int    `json:"place"`
	Name  string `json:"name"`
}

type reply struct {
	// Status is "pass", "fail", "error" or "skip", and Text what run would have printed.
	Status   string       `json:"status"`
	Text     string       `json:"text"`
	Warnings []string     `json:"warnings"`
	Cases    []listedCase `json:"cases"`
}

// server keeps one worker, and the results of what has been trained, between requests.
type server struct {
	env     Env
	flags   suiteFlags
	runner  *runtime.Runner
	options interp.Options

	files   []string
	plan    *spec.Plan
	session *interp.Session
	// cases are sorted by file before a secret can be hidden in a file's name.
	cases map[string][]*spec.Case
}

// serveCommand is hidden because its protocol may change: the pytest plugin comes in the same wheel.
func serveCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{Use: "serve", Short: "Answer the pytest plugin's requests, one line of JSON each", Hidden: true, Args: cobra.NoArgs}
	flags, out := suiteFlags{device: addDevice(cmd)}, addOut(cmd)
	update := cmd.Flags().Bool("update", false, "as for run")
	cmd.RunE = flags.withRunner(func(ctx context.Context, _ []string, runner *runtime.Runner) error {
		s := &server{env: env, flags: flags, runner: runner, options: interp.Options{
			OutDir: *out, Update: *update, Version: version(), Console: env.console(io.Discard), Locate: runner.Locate,
		}}
		defer s.endSession()
		return s.serve(ctx)
	})
	return cmd
}

// serve reads ahead, so that training stops as soon as the input ends, also if pytest was killed.
func (s *server) serve(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	requests, unreadable := make(chan request), make(chan error, 1)
	go func() {
		defer stop()
		for decoder := json.NewDecoder(s.env.Stdin); ; {
			var r request
			if err := decoder.Decode(&r); err != nil {
				unreadable <- err
				return
			}
			requests <- r
		}
	}()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case r := <-requests:
			// A case that was cut short gets no verdict.
			if answer := s.answer(ctx, r); ctx.Err() == nil {
				if err := json.NewEncoder(s.env.Stdout).Encode(answer); err != nil {
					return err
				}
			}
		}
	}
	if len(unreadable) == 0 {
		return exitInterrupted
	}
	if err := <-unreadable; !errors.Is(err, io.EOF) {
		return fmt.Errorf("cannot read a request: %w", err)
	}
	return nil
}

func (s *server) answer(ctx context.Context, r request) reply {
	if s.plan == nil || !slices.Equal(r.Files, s.files) {
		s.load(ctx, r.Files)
	}
	var text strings.Builder
	console := s.env.console(&text)
	if s.plan.Diagnostics.HasErrors() {
		console.Diagnostics(s.plan.Diagnostics)
		return reply{Status: interp.Error.String(), Text: text.String()}
	}
	if r.Run == nil {
		return reply{Status: interp.Pass.String(), Cases: newListing(s.plan, s.cases[r.File], nil).Cases}
	}
	c := s.find(s.cases[r.File], *r.Run)
	if c == nil {
		return reply{Status: interp.Error.String(), Text: "The spec has changed since this case was collected."}
	}
	verdict := s.session.Run(ctx, c)
	console.Verdict(verdict)
	answer := reply{Status: verdict.Status.String(), Text: text.String()}
	for _, finding := range verdict.Diagnostics {
		if finding.Severity == spec.Warning {
			answer.Warnings = append(answer.Warnings, finding.Text(false))
		}
	}
	return answer
}

func (s *server) load(ctx context.Context, files []string) {
	s.endSession()
	s.files, s.cases = files, map[string][]*spec.Case{}
	s.plan, _ = s.flags.load(ctx, s.env, files, s.runner, s.options.Console) // the diagnostics have the cause
	for _, c := range s.plan.Cases {
		s.cases[c.Location.File] = append(s.cases[c.Location.File], c)
	}
	s.options.Rerun = s.flags.rerunner(s.plan)
	s.session = interp.NewSession(s.plan, s.runner, s.options)
}

func (s *server) find(cases []*spec.Case, id caseID) *spec.Case {
	if id.Place < 0 || id.Place >= len(cases) {
		return nil
	}
	name := cases[id.Place].Name
	if s.plan.Redact(&name); name != id.Name {
		return nil
	}
	return cases[id.Place]
}

func (s *server) endSession() {
	if s.session != nil {
		s.session.Close()
	}
}
