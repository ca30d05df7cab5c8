// Package plugin finds and installs the PJRT plugins through which XLA runs.
package plugin

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/trainspec/trainspec/runtime/job"
)

const lockPollInterval = 200 * time.Millisecond

// CacheDir is where trainspec keeps what it installs and compiles.
func CacheDir() (string, error) {
	if dir := os.Getenv("TRAINSPEC_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no cache directory (set TRAINSPEC_CACHE): %w", err)
	}
	return filepath.Join(dir, "trainspec"), nil
}

// installDir is the cache's directory for the installation called name.
func installDir(name string) (string, error) {
	cache, err := CacheDir()
	return filepath.Join(cache, "plugins", name), err
}

// install has fill write into a staging directory, which then becomes dir in one rename.
// Of several processes that install at once, one fills and the others wait for it.
func install(ctx context.Context, dir string, find func(dir string) (string, bool), fill func(staging string) error) (string, error) {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock")
	if _, err := lock.TryLockContext(ctx, lockPollInterval); err != nil {
		return "", err
	}
	defer lock.Close()
	if path, ok := find(dir); ok {
		return path, nil
	}

	staging := dir + ".partial"
	for _, stale := range []string{dir, staging} {
		if err := os.RemoveAll(stale); err != nil {
			return "", err
		}
	}
	if err := os.Mkdir(staging, 0o755); err != nil {
		return "", err
	}
	defer os.RemoveAll(staging)
	if err := fill(staging); err != nil {
		return "", err
	}
	if err := os.Rename(staging, dir); err != nil {
		return "", err
	}
	path, ok := find(dir)
	if !ok {
		return "", fmt.Errorf("the installation in %s holds no plugin", dir)
	}
	return path, nil
}

// namedPlugin checks the plugin that an environment variable names.
func namedPlugin(variable string) (string, error) {
	path, err := filepath.Abs(os.Getenv(variable))
	if err != nil {
		return "", err
	}
	if !isFile(path) {
		return "", fmt.Errorf("%s names %s, which is not a file", variable, path)
	}
	return path, nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func announce(progress func(job.Event), what string) {
	if progress != nil {
		progress(job.Event{Phase: job.Installing, Detail: what})
	}
}
