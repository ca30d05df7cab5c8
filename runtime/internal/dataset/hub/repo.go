// Package hub reads models and datasets from a local directory or from the Hugging Face Hub,
// through the cache that Python's huggingface_hub uses.
package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/trainspec/trainspec/runtime/job"
)

// Repo is a local directory or a Hub repository. It is safe for concurrent use.
type Repo struct {
	source   string
	remote   *remote // nil for a directory
	progress func(job.Event)
}

// kind is a type of repository, as the Hub's API and the cache spell it.
type kind string

const (
	models   kind = "models"
	datasets kind = "datasets"
)

var hubID = regexp.MustCompile(`^(\w[\w.-]*/)?\w[\w.-]*$`)

// OpenModel opens source, an absolute directory or a Hub id. It makes no request.
func OpenModel(ctx context.Context, source, revision string, progress func(job.Event)) (*Repo, error) {
	return open(ctx, models, source, revision, progress)
}

// OpenDataset is OpenModel for a dataset.
func OpenDataset(ctx context.Context, source, revision string, progress func(job.Event)) (*Repo, error) {
	return open(ctx, datasets, source, revision, progress)
}

func open(ctx context.Context, kind kind, source, revision string, progress func(job.Event)) (*Repo, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if filepath.IsAbs(source) {
		return openDirectory(source, revision)
	}
	if !hubID.MatchString(source) || strings.Contains(source, "--") {
		return nil, fmt.Errorf(`%q is not a Hub id such as "owner/name"; a local path starts with "./", "../" or "/"`, source)
	}
	if revision == "" {
		revision = "main"
	}
	if !isSafeName(revision) {
		return nil, fmt.Errorf("%q is not a branch, tag or commit", revision)
	}
	settings, err := settingsFromEnv()
	if err != nil {
		return nil, err
	}
	if progress == nil {
		progress = func(job.Event) {}
	}
	return &Repo{source: source, remote: sharedRemote(address{settings, kind, source, revision}), progress: progress}, nil
}

func openDirectory(dir, revision string) (*Repo, error) {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// Not wrapped: to callers, ErrNotExist means that an optional file is absent.
		return nil, fmt.Errorf("the directory %s does not exist", dir)
	case err != nil:
		return nil, err
	case !info.IsDir():
		return nil, fmt.Errorf("%s is a file, not a directory", dir)
	case revision != "":
		return nil, fmt.Errorf("revision %q applies only to a Hub id, and %s is a directory", revision, dir)
	}
	return &Repo{source: dir}, nil
}

// File returns the local path of the file called name, which it downloads if need be.
// The error is fs.ErrNotExist when the repository has no such file.
func (r *Repo) File(ctx context.Context, name string) (path string, err error) {
	if !isSafeName(name) {
		return "", fmt.Errorf("%s: the file name %q leads outside the repository", r, name)
	}
	if r.remote != nil {
		return r.remote.file(ctx, name, r.progress)
	}
	path = filepath.Join(r.source, filepath.FromSlash(name))
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return "", missingError(fmt.Sprintf("%s has no %s", r, name))
	} else if err != nil {
		return "", err
	}
	return path, RefusePointer(path, path)
}

// Listing is a repository's files.
type Listing struct {
	Names []string // sorted and slash-separated
	// Doubt, if not nil, says why Names are only those that happen to be cached.
	Doubt error
}

// List finds the repository's files.
func (r *Repo) List(ctx context.Context) (Listing, error) {
	if r.remote != nil {
		return r.remote.list(ctx)
	}
	names, err := walkFiles(r.source)
	return Listing{Names: names}, err
}

// Notes tell that a cached copy stood in for a Hub that could not be reached.
func (r *Repo) Notes() []string {
	if r.remote == nil {
		return nil
	}
	return r.remote.notes()
}

// String is the directory or the Hub id.
func (r *Repo) String() string { return r.source }

// missingError is fs.ErrNotExist in words of its own.
type missingError string

func (e missingError) Error() string        { return string(e) }
func (e missingError) Is(target error) bool { return target == fs.ErrNotExist }

// isSafeName reports whether name stays inside any directory that it is joined to.
func isSafeName(name string) bool {
	return fs.ValidPath(name) && name != "." && !strings.ContainsAny(name, "\\\x00")
}
