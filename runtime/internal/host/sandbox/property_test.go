//go:build linux && amd64

package sandbox

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

var seeds = flag.Int("seeds", 24, "how many sequences of file operations to try")

var startingTree = map[string]string{
	"a": "first", "b/a": "second", "b/b/a": "third", "b/b/c/": "", "b/c": "->../a", "c": "->b/b", "d/a": "fourth", "d/b": "->nowhere",
	"kept/a": "fifth", "kept/b/a": "sixth", "kept/c": "->../d",
}

func init() {
	parts["operate"], parts["describe"] = operate, func([]string) { fmt.Print(describeTree(".", func(path string) string { return path })) }
}

// The kernel is the oracle: the same operations run in a sandbox, and without one on a twin of the tree.
func TestRandomOperationsSeeWhatTheKernelWouldShowAndChangeNothing(t *testing.T) {
	for seed := range *seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			dir, twin := folderOf(t, startingTree), folderOf(t, startingTree)
			o := Options{Keep: []string{dir + "/kept"}, WithoutGate: seed%4 == 3}
			before := fingerprint(t, dir, "kept")
			// The second run starts from what the first would have left.
			for _, sequence := range []int{2 * seed, 2*seed + 1} {
				c := playing("operate", strconv.Itoa(sequence))
				plain := exec.Command(c.Args[0], c.Args[1:]...)
				plain.Dir, plain.Env = twin, []string{partVariable + "=operate"}
				want, err := plain.CombinedOutput()
				must(t, err)
				got, outcome := run(t, c, dir, o)
				same(t, "the results", got, string(want))
				same(t, "the real files", fingerprint(t, dir, "kept"), before)

				o.Earlier = append(o.Earlier, outcome.Changes...)
				tree := describeTree(twin, func(path string) string { return path })
				same(t, "the files that the changes lead to", describeTree(twin, func(path string) string {
					return o.Earlier.LocateResolved(dir + strings.TrimPrefix(path, twin))
				}), tree)
				got, _ = run(t, playing("describe"), dir, o)
				same(t, "the next run's files", got, tree)
			}
		})
	}
}

// describeTree gives the names below a folder, each with what is where locate says.
func describeTree(root string, locate func(string) string) string {
	var lines strings.Builder
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		name, _ := filepath.Rel(root, path)
		info, statErr := os.Lstat(locate(path))
		if err != nil || statErr != nil {
			fmt.Fprintln(&lines, name, err, statErr)
			return nil
		}
		text, _ := os.Readlink(locate(path))
		if info.Mode().IsRegular() {
			content, _ := os.ReadFile(locate(path))
			text = string(content)
		}
		fmt.Fprintf(&lines, "%s %v %q\n", name, info.Mode().Type(), text)
		return nil
	})
	return lines.String()
}

type operator struct {
	*rand.Rand
	root string
}

// path never leaves the root, whatever links have been made: none of them leads up from where it is made.
func (o operator) path() string {
	names := []string{[]string{"a", "b", "b", "c", "d", "e", "kept/a", "kept/b"}[o.IntN(8)]}
	for range o.IntN(3) {
		names = append(names, []string{"a", "b", "c"}[o.IntN(3)])
	}
	return strings.Join(names, "/")
}

// spell writes a path in one of the ways that mean the same.
func (o operator) spell(path string) string {
	return []string{path, path, "./" + path, o.root + "/" + path, "kept/../" + path, "/proc/self/cwd/" + path}[o.IntN(6)]
}

func operate(args []string) {
	seed, _ := strconv.Atoi(args[0])
	o := operator{Rand: rand.New(rand.NewPCG(uint64(seed), 1))}
	o.root, _ = unix.Getwd()
	// These two lead up, and would lead out of the root once they are moved.
	for _, link := range []string{"b/c", "kept/c"} {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, "..") {
			fmt.Println(link, outcomeOf(os.WriteFile(link+"/a", []byte("through a link"), 0o644)), outcomeOf(os.Remove(link)))
		}
	}
	for step := range 150 {
		a, b := o.path(), o.path()
		name, result := o.one(o.spell(a), o.spell(b), strconv.Itoa(step))
		fmt.Println(name, a, b, strings.ReplaceAll(fmt.Sprint(result...), o.root, "ROOT"))
	}
	fmt.Print(describeTree(".", func(path string) string { return path }))
}

func outcomeOf(err error) string {
	if number, ok := errors.AsType[unix.Errno](err); ok {
		return " " + unix.ErrnoName(number)
	}
	return fmt.Sprint(" ", err)
}

func writeAt(folder int, path string, flags int, text string) string {
	file, err := unix.Openat(folder, path, flags, 0o644)
	if err == nil {
		_, err = unix.Write(file, []byte(text))
		unix.Close(file)
	}
	return outcomeOf(err)
}

func listNames(path string) []any {
	entries, err := os.ReadDir(path)
	return []any{entries, outcomeOf(err)}
}

func (o operator) one(a, b, text string) (name string, result []any) {
	flags := []int{
		unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC, unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND, unix.O_RDWR, unix.O_RDWR | unix.O_CREAT | unix.O_EXCL,
		unix.O_WRONLY | unix.O_CREAT | unix.O_NOFOLLOW, unix.O_RDONLY | unix.O_CREAT, unix.O_RDONLY | unix.O_TRUNC,
	}[o.IntN(7)]
	switch o.IntN(20) {
	case 0, 1, 2:
		return "write", []any{flags, writeAt(unix.AT_FDCWD, a, flags, text)}
	case 3:
		content, err := os.ReadFile(a)
		return "read", []any{string(content), outcomeOf(err)}
	case 4, 5, 6:
		return "mkdir", []any{outcomeOf(unix.Mkdir(a, 0o755))}
	case 7:
		return "unlink", []any{outcomeOf(unix.Unlink(a))}
	case 8:
		return "rmdir", []any{outcomeOf(unix.Rmdir(a))}
	case 9:
		if o.IntN(3) == 0 {
			return "remove all", []any{outcomeOf(os.RemoveAll(a))}
		}
		return "truncate", []any{outcomeOf(unix.Truncate(a, 3))}
	case 10, 11:
		return "rename", []any{outcomeOf(unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, uint(o.IntN(2))))}
	case 12:
		return "symlink", []any{outcomeOf(unix.Symlink([]string{"a", "b", "b/a", "c"}[o.IntN(4)], a))}
	case 13: // two names of a real file part once one is written, so the first goes
		err := unix.Link(a, b)
		if err == nil {
			err = unix.Unlink(a)
		}
		return "link", []any{outcomeOf(err)}
	case 14:
		return "list", listNames(a)
	case 15:
		var stat unix.Stat_t
		err := unix.Fstatat(unix.AT_FDCWD, a+[]string{"", "", "/"}[o.IntN(3)], &stat, 0)
		target, linkErr := os.Readlink(a)
		if stat.Mode&unix.S_IFMT != unix.S_IFREG {
			stat.Size = 0
		}
		return "stat", []any{stat.Mode & unix.S_IFMT, stat.Size, outcomeOf(err), target, outcomeOf(linkErr), outcomeOf(unix.Access(a, unix.W_OK))}
	case 16:
		return "attributes", o.setAttributes(a)
	case 17:
		return "from within", o.within(a, flags, text)
	default:
		return "by descriptor", o.byDescriptor(a, b, flags, text)
	}
}

func (o operator) setAttributes(path string) []any {
	mode, time := uint32(0o700+o.IntN(0o100)), unix.Timespec{Sec: o.Int64N(1e9)}
	file, err := unix.Open(path, unix.O_RDONLY, 0)
	if err != nil {
		return []any{outcomeOf(err)}
	}
	defer unix.Close(file)
	if o.IntN(2) == 0 {
		err = unix.Fchmod(file, mode)
	} else {
		err = unix.Chmod(path, mode)
	}
	var stat unix.Statx_t
	err = errors.Join(err, unix.UtimesNano(path, []unix.Timespec{time, time}), unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BASIC_STATS, &stat))
	return []any{stat.Mode, stat.Mtime.Sec, outcomeOf(err)}
}

func (o operator) within(folder string, flags int, text string) []any {
	if err := unix.Chdir(folder); err != nil {
		return []any{outcomeOf(err)}
	}
	defer func() { _ = unix.Chdir(o.root) }()
	here, err := unix.Getwd()
	return slices.Concat([]any{here, outcomeOf(err), writeAt(unix.AT_FDCWD, "a", flags, text)}, listNames("."), listNames(".."))
}

// byDescriptor goes on using a folder that it has opened, after renaming that.
func (o operator) byDescriptor(folder, renamed string, flags int, text string) []any {
	file, err := unix.Open(folder, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return []any{outcomeOf(err)}
	}
	opened := os.NewFile(uintptr(file), folder)
	defer opened.Close()
	var result []any
	// Into a kept folder, a real one is copied, and no descriptor can follow that.
	if !strings.Contains(strings.ReplaceAll(renamed, "kept/../", ""), "kept") {
		result = append(result, outcomeOf(unix.Rename(folder, renamed)))
	}
	name, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", file))
	result = append(result, name, writeAt(file, "b", flags, text), outcomeOf(unix.Unlinkat(file, "a", 0)))
	names, err := opened.Readdirnames(0)
	return append(result, slices.Sorted(slices.Values(names)), outcomeOf(err))
}
