// Package overlay is a private view of the machine's files, in which changes show without being made.
//
// The view has two layers. The upper one is a folder, the store, which holds what was written under its absolute path.
// The lower one is the real files, rearranged by marks that hide a path or show another in its place.
// So deleting or renaming a real file costs a mark, and only opening it for writing costs a copy.
package overlay

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/trainspec/trainspec/runtime/job"
)

// Layout says where a view keeps what is written, and which writes are real.
type Layout struct {
	// Output is a real folder in which writes are real. It stays in reach whatever happens to the folders above it.
	Output string
	// Store holds what is written elsewhere.
	Store string
	// Temporary maps a folder to a store of its own, whose content counts as no change and is removed at the end.
	Temporary map[string]string
	// Aliases are paths that stand for others, and that no folder lists.
	Aliases map[string]string
	// Behind maps a folder to another, each of whose entries has an alias in it.
	Behind map[string]string
	// Earlier are changes that the view starts with.
	Earlier job.FileChanges
}

// View is not safe for concurrent use, but for Abort.
type View struct {
	Layout
	// LargeCopies are the large files that had to be copied.
	LargeCopies []string

	root, output *mark
	// kept holds the paths at and below which writes are real, and aboveKept the folders that lead to them.
	kept, aboveKept map[string]bool
	// keptNames holds, by folder, the names within it that are kept.
	keptNames map[string]*regexp.Regexp
	// made are real folders that were made to lead to kept ones.
	made []string
	// aliases adds each store to the layout's, for the folder whose files it holds.
	aliases map[string]string
	// origins finds the mark that shows a real path under another name.
	origins map[string]*mark
	// folders remembers resolved folders until the next change, since a program looks up thousands of paths in few.
	folders map[string]Entry
	aborted atomic.Bool
}

// New makes a view. The layout's paths are absolute, and hold no links.
func New(layout Layout) (*View, error) {
	v := &View{
		Layout: layout, root: &mark{}, kept: map[string]bool{}, aboveKept: map[string]bool{}, keptNames: map[string]*regexp.Regexp{},
		aliases: map[string]string{layout.Store: "/"}, origins: map[string]*mark{}, folders: map[string]Entry{},
	}
	for _, change := range layout.Earlier {
		if change.Change != job.Touched {
			v.setMark(change.Path, &mark{hidden: change.Content == "", origin: change.Content})
		}
	}
	for folder, store := range layout.Temporary {
		v.aliases[store] = folder
	}
	// A script that clears or copies a folder must not find ours within it.
	v.output = v.markAt(layout.Output)
	v.output.unlisted = true
	for store := range v.aliases {
		v.markAt(store).unlisted = true
	}
	maps.Copy(v.aliases, layout.Aliases)
	v.Keep(layout.Output)
	return v, os.MkdirAll(layout.Store, 0o700)
}

// Keep makes writes at and below a path real, unless the view has changed something there already.
func (v *View) Keep(path string) {
	if v.kept[path] {
		return
	}
	if _, err := os.Lstat(v.storePath(path)); err == nil && path != "/" {
		return
	}
	v.kept[path] = true
	for above := filepath.Dir(path); above != "/"; above = filepath.Dir(above) {
		v.aboveKept[above] = true
	}
	v.Forget()
}

// KeepNames is Keep for those entries of a folder whose names match.
func (v *View) KeepNames(folder string, names *regexp.Regexp) {
	if _, err := os.Lstat(v.storePath(folder)); err != nil {
		v.keptNames[folder] = names
		v.Forget()
	}
}

// Forget drops what is remembered of folders. Call it when a real change has been made.
func (v *View) Forget() { clear(v.folders) }

// Abort ends a long copy, and fails all later ones.
func (v *View) Abort() { v.aborted.Store(true) }

// RemoveTemporary removes the temporary folders' stores.
func (l Layout) RemoveTemporary() (err error) {
	for _, store := range l.Temporary {
		err = errors.Join(err, removeAll(store))
	}
	return err
}

// storePath is where the upper layer holds a path.
func (v *View) storePath(path string) string {
	for folder, store := range v.Temporary {
		if rest, within := job.PathWithin(folder, path); within {
			return store + rest
		}
	}
	return v.Store + strings.TrimSuffix(path, "/")
}

// NameOf turns a real path, as the kernel gives for an open file, into its name in the view.
func (v *View) NameOf(real string) string {
	for alias, folder := range v.aliases {
		if rest, within := job.PathWithin(alias, real); within {
			return filepath.Join(folder, rest)
		}
	}
	if _, ours := job.PathWithin(v.Output, real); ours || len(v.origins) == 0 || !filepath.IsAbs(real) {
		return real
	}
	for origin := real; origin != "/"; origin = filepath.Dir(origin) {
		if m := v.origins[origin]; m != nil && m.origin == origin {
			if m.linkOf != "" && v.entryAt(m.linkOf).Real == real {
				return m.linkOf
			} else if path, attached := m.path(v.root); attached {
				return path + real[len(origin):]
			}
		}
	}
	return real
}
