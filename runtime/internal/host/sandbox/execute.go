//go:build linux && amd64

package sandbox

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/intercept"
)

// Linux's limits on a script's first line, and on interpreters that are scripts themselves.
const longestShebang, mostInterpreters = 256, 4

// execute handles the start of a program. Its arguments are at that position, and its environment follows them.
func execute(o operand, argsAt int) handler {
	return write(o, func(s *supervisor, c *call, f file) verdict {
		if _, err := f.Stat(); err != nil {
			return intercept.Outcome(err)
		}
		args, argsErr := c.Strings(c.Args[argsAt])
		env, envErr := c.Strings(c.Args[argsAt+1])
		if err := cmp.Or(argsErr, envErr); err != nil {
			return intercept.Outcome(err)
		}
		if reason := startsElsewhere(filepath.Base(f.given), args); reason != "" {
			s.refuse(reason)
			return intercept.Outcome(unix.EPERM)
		}
		if dir, err := os.Readlink(procLink(c.Thread, unix.AT_FDCWD)); err == nil {
			s.keepCaches(env, s.view.NameOf(dir))
		}
		program, programArgs, err := s.findProgram(c, f, args)
		insisted := insist(env, s.Insist)
		if err != nil {
			return intercept.Outcome(err)
		} else if program == "" && slices.Equal(insisted, env) {
			return verdict{}
		}
		return intercept.Rewrite(func(edit *intercept.Edit) {
			if edit.Args[argsAt+1] = edit.Strings(insisted); program != "" {
				edit.Args[f.argument], edit.Args[argsAt] = edit.String(program), edit.Strings(programArgs)
			}
		})
	})
}

// findProgram follows a script to its interpreter, as the kernel would among the real files. It is "" if that will do.
func (s *supervisor) findProgram(c *call, f file, args []string) (program string, _ []string, err error) {
	differs := false
	for depth := 0; f.argument != absent && depth <= mostInterpreters; depth++ {
		if program, err = s.view.PrepareRun(f.Entry); err != nil {
			return "", nil, err
		}
		differs = differs || f.needs(program)
		interpreter := shebang(program)
		if interpreter == nil {
			break
		}
		args, f.given = slices.Concat(interpreter, []string{f.given}, args[min(1, len(args)):]), interpreter[0]
		if f.Entry, err = s.resolvePath(c, unix.AT_FDCWD, f.given, true); err != nil {
			return "", nil, err
		}
	}
	if !differs {
		return "", nil, nil
	}
	return program, args, nil
}

// shebang gives a script's interpreter and, if it has one, that one's argument. It is nil for any other file.
func shebang(path string) []string {
	script, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer script.Close()
	start, _ := io.ReadAll(io.LimitReader(script, longestShebang)) // what cannot be read is no script
	line, isScript := strings.CutPrefix(strings.SplitN(string(start), "\n", 2)[0], "#!")
	if line = strings.Trim(line, " \t"); !isScript || line == "" {
		return nil
	}
	if cut := strings.IndexAny(line, " \t"); cut >= 0 {
		return []string{line[:cut], strings.TrimLeft(line[cut:], " \t")}
	}
	return []string{line}
}

// insist returns an environment in which each of the variables starts with its value, as a list of paths does.
func insist(env []string, firsts map[string]string) []string {
	for name, first := range firsts {
		value := getenv(env, name)
		if value == first || strings.HasPrefix(value, first+":") {
			continue
		}
		if value != "" {
			first += ":" + value
		}
		env = append(slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, name+"=") }), name+"="+first)
	}
	return env
}

func (s *supervisor) keepCaches(env []string, dir string) {
	for _, cache := range caches(func(name string) string { return getenv(env, name) }, dir) {
		if !s.seenCaches[cache] {
			s.seenCaches[cache] = true
			cache.share(s.view, s.Dir, getenv(s.Env, "HOME"))
		}
	}
}
