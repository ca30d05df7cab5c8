package life

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

var (
	// partOfFolder matches the files of libraries whose checkpoints are whole directories.
	partOfFolder = regexp.MustCompile(`^((pytorch_|adapter_)?model.*\.(safetensors|bin)|\.metadata|.*\.distcp|(.*_states|optimizer|scheduler|scaler)\.(pt|bin)|rng_state.*\.pth|training_args\.bin)$`)
	ofTensors    = regexp.MustCompile(`\.(pt|pth|ckpt|bin|safetensors|distcp|pth\.tar)$`)
)

// pathOf is the file or the directory to resume from, as the script knows it. It is empty if there is none.
func pathOf(saves []*record.Save, files job.FileChanges) string {
	kept := lists.Filter(saves, func(save *record.Save) bool {
		_, err := os.Stat(files.Locate(save.AbsolutePath))
		return save.AbsolutePath != "" && err == nil
	})
	// The last is likelier to be the latest state than the best.
	slices.Reverse(kept)
	whole := lists.Find(kept, func(save *record.Save) bool { return save.HasOptimizer && save.Elements > 0 })
	weights := lists.Find(kept, func(save *record.Save) bool { return save.Elements > 0 })
	switch {
	case whole != nil:
		return orItsFolder(whole.AbsolutePath)
	case weights == nil: // it was written from a buffer, or renamed
		return orItsFolder(newest(files))
	case slices.ContainsFunc(kept, func(save *record.Save) bool {
		return save.HasOptimizer && filepath.Dir(save.AbsolutePath) == filepath.Dir(weights.AbsolutePath)
	}):
		return filepath.Dir(weights.AbsolutePath)
	}
	return orItsFolder(weights.AbsolutePath)
}

func orItsFolder(path string) string {
	if partOfFolder.MatchString(filepath.Base(path)) {
		return filepath.Dir(path)
	}
	return path
}

// newest is the file of tensors that was written last.
func newest(files job.FileChanges) (found string) {
	var latest time.Time
	for _, change := range lists.Filter(files, func(c job.FileChange) bool { return c.Content != "" }) {
		_ = filepath.WalkDir(change.Content, func(path string, entry fs.DirEntry, _ error) error {
			rest, _ := job.PathWithin(change.Content, path)
			if entry == nil || !ofTensors.MatchString(change.Path+rest) {
				return nil
			}
			if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && !info.ModTime().Before(latest) {
				found, latest = change.Path+rest, info.ModTime()
			}
			return nil
		})
	}
	return found
}
