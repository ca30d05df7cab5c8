package hub

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
)

var commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)

// cache is one repository's folder in the Hub cache:
//
//	blobs/ETAG              a file's content
//	snapshots/COMMIT/NAME   a link to its blob
//	refs/REVISION           the commit that a branch or tag named when last seen
//	.no_exist/COMMIT/NAME   an empty file, for a name that the commit lacks
//	.contents/COMMIT        the commit's file names, which only trainspec records
//	trees/COMMIT.json       the same, as Python's snapshot_download records them
type cache struct {
	root, folder string
}

func newCache(root string, kind kind, id string) cache {
	return cache{root, string(kind) + "--" + strings.ReplaceAll(id, "/", "--")}
}

func (c cache) path(parts ...string) string {
	return filepath.Join(c.root, c.folder, filepath.Join(parts...))
}

func (c cache) blob(etag string) string             { return c.path("blobs", etag) }
func (c cache) snapshot(commit, name string) string { return c.path("snapshots", commit, name) }
func (c cache) absence(commit, name string) string  { return c.path(".no_exist", commit, name) }
func (c cache) listing(commit string) string        { return c.path(".contents", commit) }
func (c cache) lock(etag string) string {
	return filepath.Join(c.root, ".locks", c.folder, etag+".lock")
}

// commit is the cached commit of a revision, or "" if the cache has no snapshot of it.
func (c cache) commit(revision string) string {
	commit := revision
	if ref, err := os.ReadFile(c.path("refs", revision)); err == nil {
		commit = strings.TrimSpace(string(ref))
	}
	if !commitHash.MatchString(commit) || !exists(c.snapshot(commit, "")) {
		return ""
	}
	return commit
}

// setCommit writes nothing when the ref is current, so that a read-only cache works.
func (c cache) setCommit(revision, commit string) error {
	if revision == commit || c.commit(revision) == commit {
		return nil
	}
	return writeFile(c.path("refs", revision), commit)
}

// link makes a blob appear in a snapshot.
func (c cache) link(commit, name, etag string) error {
	path := c.snapshot(commit, name)
	target, err := filepath.Rel(filepath.Dir(path), c.blob(etag))
	if err != nil {
		return err
	}
	if err := makeParent(path); err != nil {
		return err
	}
	return renameio.Symlink(target, path)
}

// listed gives all of a commit's names, or nil if neither trainspec nor Python has recorded them.
func (c cache) listed(commit string) ([]string, error) {
	listing, err := os.ReadFile(c.listing(commit))
	if !errors.Is(err, fs.ErrNotExist) {
		return strings.Split(string(listing), "\n"), err
	}
	var tree struct{ Files map[string]struct{} }
	if text, err := os.ReadFile(c.path("trees", commit+".json")); err == nil && json.Unmarshal(text, &tree) == nil {
		return slices.Sorted(maps.Keys(tree.Files)), nil
	}
	return nil, nil
}

func (c cache) setFiles(commit string, names []string) error {
	if exists(c.listing(commit)) {
		return nil
	}
	return writeFile(c.listing(commit), strings.Join(names, "\n"))
}

// walkFiles lists the files under dir, leaving out hidden directories.
func walkFiles(dir string) ([]string, error) {
	var names []string
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case !entry.IsDir():
			names = append(names, name)
		case name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		}
		return nil
	})
	slices.Sort(names)
	return names, err
}

func writeFile(path, content string) error {
	if err := makeParent(path); err != nil {
		return err
	}
	return renameio.WriteFile(path, []byte(content), 0o644, renameio.WithTempDir(filepath.Dir(path)))
}

func makeParent(path string) error { return os.MkdirAll(filepath.Dir(path), 0o755) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
