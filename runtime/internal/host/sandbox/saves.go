//go:build linux && amd64

package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/trainspec/trainspec/runtime/job"
)

const (
	// A file that is open for writing counts as a save under way until it has not changed for this long.
	longestPauseInSave = 5 * time.Second
	longestWaitForSave = 2 * time.Minute
)

// awaitSaves waits, within limits, for the files that the script is really writing in the background.
func (s *supervisor) awaitSaves() {
	for deadline := time.Now().Add(longestWaitForSave); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if !slices.ContainsFunc(s.openForWriting(), func(path string) bool {
			info, err := os.Stat(path)
			return err == nil && s.isUsersOutput(path) && time.Since(info.ModTime()) < longestPauseInSave
		}) {
			return
		}
	}
}

// isUsersOutput holds for a real file in the output folder, or in one whose writes the user has asked to keep.
func (s *supervisor) isUsersOutput(path string) bool {
	within := func(folder string) bool {
		_, holds := job.PathWithin(folder, path)
		return holds
	}
	for _, store := range s.Layout.Temporary {
		if within(store) {
			return false
		}
	}
	return path != s.Log && !within(s.Layout.Store) && (within(s.Layout.Output) || slices.ContainsFunc(s.Keep, within))
}

// openForWriting lists real paths. It leaves out standard output and error, which stay open to the end.
func (s *supervisor) openForWriting() (paths []string) {
	var threads []int
	s.tracer.Inspect(func(traced []int) { threads = traced })
	for _, thread := range threads {
		if processOf(thread) != thread {
			continue
		}
		links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", thread))
		for _, link := range links {
			opened, err := os.Lstat(link) // the link's permissions are the descriptor's
			if name := filepath.Base(link); err != nil || opened.Mode()&0o200 == 0 || name == "1" || name == "2" {
				continue
			}
			path, _ := os.Readlink(link)
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
