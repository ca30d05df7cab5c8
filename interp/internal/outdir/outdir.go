// Package outdir gives each run an empty directory under the output root.
//
// A run's directory keeps its name from one invocation to the next. It is emptied only if all that it holds
// is on the list that was made when the run ended; otherwise the run gets the next free name.
package outdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
)

// Root is the output directory, held by one invocation.
type Root struct {
	// Given is the directory that was asked for, which may hold other invocations' too.
	Given  string
	path   string
	lock   *flock.Flock
	inputs []string
	used   map[string]bool
}

// Open takes the root at path, or a directory within it while another invocation holds it.
// Directories that hold any of inputs are never emptied.
func Open(path string, inputs []string) (*Root, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	root := &Root{Given: path, path: path, used: map[string]bool{}}
	for _, input := range inputs {
		if resolved, err := filepath.EvalSymlinks(input); err == nil {
			root.inputs = append(root.inputs, resolved)
		}
	}
	for n := 2; ; n++ {
		if err := CreateIgnored(root.path); err != nil {
			return nil, err
		}
		root.lock = flock.New(filepath.Join(root.path, ".trainspec.lock"))
		if locked, err := root.lock.TryLock(); locked || err != nil {
			return root, err
		}
		root.path = filepath.Join(path, fmt.Sprintf("concurrent.%d", n))
	}
}

// CreateIgnored makes a directory that git ignores. One that exists already is the user's to ignore or not.
func CreateIgnored(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o644)
}

// Close lets another invocation take the root.
func (r *Root) Close() error { return r.lock.Close() }

// Claim makes an empty directory, with one level for each name. Call Seal once the run has ended.
func (r *Root) Claim(names ...string) (string, error) {
	base := r.path
	for _, name := range names {
		base = filepath.Join(base, safeName(name))
	}
	if err := os.MkdirAll(filepath.Dir(base), 0o755); err != nil {
		return "", err
	}
	for n := 1; ; n++ {
		dir := base
		if n > 1 {
			dir = fmt.Sprintf("%s.%d", base, n)
		}
		if r.used[dir] {
			continue
		}
		if !r.holdsInput(dir) && isOurs(dir) {
			if err := errors.Join(os.RemoveAll(dir), os.Remove(manifestOf(dir))); err != nil {
				return "", err
			}
		}
		if err := os.Mkdir(dir, 0o755); !errors.Is(err, fs.ErrExist) {
			r.used[dir] = true
			return dir, err
		}
	}
}

func (r *Root) holdsInput(dir string) bool {
	resolved, _ := filepath.EvalSymlinks(dir) // what does not exist holds nothing
	return slices.ContainsFunc(r.inputs, func(input string) bool {
		relative, err := filepath.Rel(resolved, input)
		return err == nil && filepath.IsLocal(relative)
	})
}
