// Package follow judges a real run as it goes on, from the windows that the observer records of it.
// The observer's windows/store.py is its other half.
package follow

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
)

// windowsDir lies in each watch's directory. Those of other hosts lie beside ours, if they share --out.
var windowsDir = observer.RecordingDir("")

// file is one rank's recording of one window. Its name says which.
type file struct {
	path string
	window
	rank, pid int
	// number counts the process's files.
	number int
	isOwn  bool
}

type window struct {
	launch string
	// kind is "steps" or "saves".
	kind         string
	after, ranks int
}

func parse(path string) (f file, ok bool) {
	name, isWhole := strings.CutSuffix(filepath.Base(path), ".jsonl")
	_, err := fmt.Sscan(strings.ReplaceAll(name, "-", " "), &f.launch, &f.kind, &f.after, &f.rank, &f.ranks, &f.pid, &f.number)
	f.path = path
	return f, isWhole && err == nil && f.rank < f.ranks
}

// group holds the files of one window, by rank.
type group struct {
	window
	files   map[int]file
	changed time.Time
	// judged counts the files that it had when it was last judged.
	judged int
}

func (g *group) inOrder() []file {
	return lists.Map(slices.Sorted(maps.Keys(g.files)), func(rank int) file { return g.files[rank] })
}

// collector sorts the files into groups as they appear.
type collector struct {
	dir     string
	started time.Time
	seen    map[string]bool
	groups  []*group
	// spread holds the launches of ours that have several ranks, and own the ranks that our command runs.
	spread map[string]bool
	own    map[int]bool
	// numbers has the highest of each of our processes, and found how many of their files were found.
	numbers map[int]int
	found   int
}

const (
	// patience is for the ranks that may yet record a window. One that comes later has it judged again.
	patience    = 5 * time.Second
	longestKept = 2 * time.Minute
)

// ready gives the groups that should be judged now.
func (c *collector) ready(isLast bool) (ready []*group) {
	for _, f := range c.newFiles() {
		g := lists.Find(c.groups, func(g *group) bool { return g.window == f.window && g.files[f.rank].path == "" })
		if g == nil {
			g = &group{window: f.window, files: map[int]file{}}
			c.groups = append(c.groups, g)
		}
		g.files[f.rank], g.changed = f, time.Now()
	}
	for _, g := range c.groups {
		if len(g.files) > g.judged && (len(g.files) == g.ranks || isLast || time.Since(g.changed) > patience) {
			ready, g.judged = append(ready, g), len(g.files)
		}
	}
	c.groups = slices.DeleteFunc(c.groups, func(g *group) bool { return g.judged == g.ranks || g.judged > 0 && time.Since(g.changed) > longestKept })
	slices.SortStableFunc(ready, func(a, b *group) int { return cmp.Or(cmp.Compare(a.after, b.after), cmp.Compare(a.kind, b.kind)) })
	return ready
}

// awaitsOthers is true while some window of steps lacks a rank of another host that has been heard from.
func (c *collector) awaitsOthers(heard map[int]bool) bool {
	return slices.ContainsFunc(c.groups, func(g *group) bool { return g.kind == "steps" && g.judged == 0 && len(g.files) < len(heard) })
}

func (c *collector) newFiles() (files []file) {
	present := map[string]bool{}
	look := func(dir string) {
		entries, _ := os.ReadDir(filepath.Join(dir, windowsDir)) // what cannot be listed counts as missed
		for _, entry := range entries {
			f, ok := parse(filepath.Join(dir, windowsDir, entry.Name()))
			if f.isOwn = dir == c.dir; !ok || !f.isOwn && (!c.spread[f.launch] || c.own[f.rank]) {
				continue
			}
			if present[f.path] = true; !c.seen[f.path] && (f.isOwn || c.isSinceStart(entry)) {
				files = append(files, c.noted(f))
			}
		}
	}
	if look(c.dir); len(c.spread) > 0 {
		others, _ := os.ReadDir(filepath.Dir(c.dir))
		for _, other := range others {
			if other.Name() != filepath.Base(c.dir) {
				look(filepath.Join(filepath.Dir(c.dir), other.Name()))
			}
		}
	}
	c.seen = present
	return files
}

// isSinceStart tells another host's file from an earlier run's. Both times are from the file system's clock.
func (c *collector) isSinceStart(entry os.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && !info.ModTime().Before(c.started)
}

func (c *collector) noted(f file) file {
	if f.isOwn {
		c.numbers[f.pid], c.own[f.rank] = max(c.numbers[f.pid], f.number), true
		if c.found++; f.ranks > 1 {
			c.spread[f.launch] = true
		}
	}
	return f
}

// missed counts the files that were never written, or were gone before they were seen.
func (c *collector) missed() (n int) {
	for _, highest := range c.numbers {
		n += highest
	}
	return n - c.found
}
