package cli

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec"
)

// pollInterval is for polling, which also works on the network file systems of clusters.
const pollInterval = 250 * time.Millisecond

// watcher notices changes to specs and to the local files that their runs read.
type watcher struct {
	specRoots, inputs []string
	seen              map[string]stamp
}

type stamp struct {
	size     int64
	modified time.Time
}

func newWatcher(paths []string, plan *spec.Plan) *watcher {
	specDirs := lists.Map(slices.Collect(maps.Keys(plan.Sources)), filepath.Dir)
	w := &watcher{specRoots: lists.SortedSet(slices.Concat(paths, specDirs)), inputs: plan.Inputs()}
	w.seen = w.look()
	return w
}

// waitForChange returns once files have changed and then settled, or false when ctx ends.
func (w *watcher) waitForChange(ctx context.Context) bool {
	for changed := false; ; {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pollInterval):
		}
		now := w.look()
		if !maps.Equal(now, w.seen) {
			w.seen, changed = now, true
		} else if changed {
			return true
		}
	}
}

func (w *watcher) look() map[string]stamp {
	stamps := map[string]stamp{}
	for _, root := range w.specRoots {
		stampFiles(stamps, root, ".hcl")
	}
	for _, input := range w.inputs {
		stampFiles(stamps, input, "")
	}
	return stamps
}

// stampFiles passes over what it cannot read: a file that goes missing is a change like any other.
func stampFiles(stamps map[string]stamp, path, suffix string) {
	info, err := os.Stat(path)
	if err != nil {
		return
	}
	if !info.IsDir() && strings.HasSuffix(path, suffix) {
		stamps[path] = stamp{info.Size(), info.ModTime()}
	}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") && (entry.IsDir() || strings.HasSuffix(entry.Name(), suffix)) {
			stampFiles(stamps, filepath.Join(path, entry.Name()), suffix)
		}
	}
}
