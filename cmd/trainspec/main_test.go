package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/trainspec/trainspec/runtime"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"trainspec": main})
}

// Each script drives the whole program, and trains tiny real models.
func TestScripts(t *testing.T) {
	// Under nohup the scripts would inherit an ignored SIGHUP. A signal that is handled here is back to its default in them.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		Setup:               setup,
		RequireExplicitExec: true,
		Cmds:                map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "await": await},
		Condition:           hasPackage,
	})
}

// setup shares the plugin and the compiled programs between scripts, and lets pip find its settings.
func setup(env *testscript.Env) error {
	cache, cacheErr := os.UserCacheDir()
	repository, repositoryErr := filepath.Abs("../..")
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if inherited.MatchString(name) {
			env.Setenv(name, value)
		}
	}
	env.Setenv("TRAINSPEC_CACHE", cmp.Or(os.Getenv("TRAINSPEC_CACHE"), filepath.Join(cache, "trainspec")))
	env.Setenv("REPOSITORY", repository)
	return errors.Join(cacheErr, repositoryErr)
}

var inherited = regexp.MustCompile(`^(HOME|PIP_.*|PYENV_.*|SSL_CERT_.*|REQUESTS_CA_BUNDLE|TRAINSPEC_(CPU_PLUGIN|PYTHON)|(?i:.*_proxy))$`)

// hasPackage answers a condition such as [python:torch].
func hasPackage(condition string) (bool, error) {
	name, ok := strings.CutPrefix(condition, "python:")
	if !ok {
		return false, fmt.Errorf("unknown condition %q", condition)
	}
	return slices.Contains(runtime.PythonPackages(context.Background()), name), nil
}

// exits CODE COMMAND... is exec for a command that must end with that status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit status %d, want %s", code, args[0])
	}
}

// await FILE REGEXP waits until a background command has written a match.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[1])
	var text []byte
	for deadline := time.Now().Add(5 * time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if text, _ = os.ReadFile(ts.MkAbs(args[0])); pattern.Match(text) {
			return
		}
	}
	ts.Fatalf("%s never matched %s:\n%s", args[0], pattern, text)
}
