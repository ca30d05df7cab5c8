package device

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
)

const cacheLimit = 1 << 30

// compileCache keeps serialised executables on disk, each behind its checksum. It only
// saves time, so an entry that cannot be read or written is simply compiled again.
type compileCache struct {
	dir         string
	limit       int64
	environment string // all that an executable depends on besides its program and options
}

func (c compileCache) key(program, options []byte) string {
	sum := sha256.Sum256(slices.Concat([]byte(c.environment), options, program))
	return hex.EncodeToString(sum[:])
}

// load returns nil for an entry that is missing or damaged.
func (c compileCache) load(key string) []byte {
	path := filepath.Join(c.dir, key)
	entry, err := os.ReadFile(path)
	if err != nil || len(entry) <= sha256.Size {
		return nil
	}
	executable := entry[sha256.Size:]
	if sum := sha256.Sum256(executable); !bytes.Equal(sum[:], entry[:sha256.Size]) {
		return nil
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // trim goes by last use
	return executable
}

// reserve has processes that lack the same entry compile it once: the others wait for it, within limits.
func (c compileCache) reserve(key string, abandoned *atomic.Bool) (release func()) {
	const pause, longestWait = 5 * time.Millisecond, time.Minute
	_ = os.MkdirAll(c.dir, 0o700)
	path := filepath.Join(c.dir, key)
	lock := flock.New(path)
	for deadline := time.Now().Add(longestWait); !abandoned.Load() && time.Now().Before(deadline); time.Sleep(pause) {
		if locked, err := lock.TryLock(); locked || err != nil {
			break
		}
	}
	// Any number can load an entry at once.
	if entry, err := os.Stat(path); err == nil && entry.Size() > 0 {
		_ = lock.Close()
	}
	return func() { _ = lock.Close() }
}

// store needs no lock or rename: a torn entry fails its checksum.
func (c compileCache) store(key string, executable []byte) {
	sum := sha256.Sum256(executable)
	_ = os.MkdirAll(c.dir, 0o700)
	_ = os.WriteFile(filepath.Join(c.dir, key), slices.Concat(sum[:], executable), 0o600)
}

// trim removes the least recently used entries beyond the limit.
func (c compileCache) trim() {
	entries, _ := os.ReadDir(c.dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if file, err := entry.Info(); err == nil {
			files = append(files, file)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var size int64
	for _, file := range files {
		if size += file.Size(); size > c.limit {
			_ = os.Remove(filepath.Join(c.dir, file.Name()))
		}
	}
}

// bindingVersion is go-xla's, which writes the rest of the compiler's options.
func bindingVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "github.com/gomlx/go-xla" {
				return module.Version
			}
		}
	}
	return ""
}
