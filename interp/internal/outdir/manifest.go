package outdir

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Seal lists what a run left in its directory, which lets a later invocation delete it.
func Seal(dir string) error {
	entries, err := inventory(dir)
	if err != nil {
		return err
	}
	return os.WriteFile(manifestOf(dir), []byte(strings.Join(entries, "")), 0o644)
}

// manifestOf lies beside the directory, so that the run starts in an empty one.
func manifestOf(dir string) string {
	return filepath.Join(filepath.Dir(dir), "."+filepath.Base(dir)+".files")
}

// isOurs reports whether nothing has been added to or changed in the directory since it was sealed.
func isOurs(dir string) bool {
	manifest, err := os.ReadFile(manifestOf(dir))
	if err != nil {
		return false
	}
	sealed := map[string]bool{}
	for line := range strings.Lines(string(manifest)) {
		sealed[line] = true
	}
	entries, err := inventory(dir)
	for _, entry := range entries {
		if !sealed[entry] {
			return false
		}
	}
	return err == nil
}

// inventory gives a line for each entry, with a file's size and time.
func inventory(dir string) ([]string, error) {
	var entries []string
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		line := fmt.Sprintf("%q", strings.TrimPrefix(path, dir))
		if !entry.IsDir() {
			info, err := entry.Info()
			if err != nil {
				return err
			}
			line += fmt.Sprintf(" %d %d", info.Size(), info.ModTime().UnixNano())
		}
		entries = append(entries, line+"\n")
		return nil
	})
	return entries, err
}
