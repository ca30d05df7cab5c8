package metrics

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/native/checkpoint"
)

// files lists what the source names, as far as it exists yet.
func (s source) files() []string {
	switch info, err := os.Stat(s.path); {
	case err != nil:
		return nil
	case info.IsDir() && s.search != nil:
		return s.search(s.path)
	}
	return []string{s.path}
}

// eventFiles lists those at any depth, oldest first: their names begin with the time of their making.
func eventFiles(dir string) (paths []string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(entry.Name(), "tfevents") {
			paths = append(paths, filepath.Join(dir, path))
		}
		return nil // a running trainer renames and removes directories
	})
	slices.SortStableFunc(paths, func(a, b string) int { return strings.Compare(filepath.Base(a), filepath.Base(b)) })
	return paths
}

// latestTrainerState is the directory's own, or else that of its last checkpoint.
func latestTrainerState(dir string) []string {
	candidates := []string{dir}
	checkpoints := checkpoint.List(dir)
	for _, step := range slices.Backward(slices.Sorted(maps.Keys(checkpoints))) {
		candidates = append(candidates, checkpoints[step])
	}
	for _, candidate := range candidates {
		path := filepath.Join(candidate, "trainer_state.json")
		if _, err := os.Stat(path); err == nil {
			return []string{path}
		}
	}
	return nil
}
