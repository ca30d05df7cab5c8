package overlay

import (
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Item is a line of a folder's listing.
type Item struct {
	Name  string
	Inode uint64
	// Kind is the part of a file's mode that says what it is, or 0 for a name that must be left out.
	Kind uint32
}

// ListsOtherwise reports whether the view's listing of a folder may differ from that of its Real path.
func (e Entry) ListsOtherwise() bool {
	return e.stored && !e.Own || e.mark != nil && len(e.mark.children) > 0
}

// Corrections turn the listing of a folder's Real path into the view's: some of its items change, and some are added.
func (v *View) Corrections(folder Entry) (changed map[string]Item, added []Item) {
	changed = map[string]Item{}
	for _, name := range v.changedNames(folder, !folder.Own) {
		item := v.item(folder, name)
		if _, err := os.Lstat(join(folder.Real, name)); err == nil {
			changed[name] = item
		} else if item.Kind != 0 {
			added = append(added, item)
		}
	}
	return changed, added
}

func (v *View) item(folder Entry, name string) Item {
	if m := folder.mark.child(name); m != nil && m.unlisted {
		return Item{Name: name}
	}
	stat, _ := v.child(folder, name).Stat() // zero for what is gone
	return Item{name, stat.Ino, stat.Mode & unix.S_IFMT}
}

// changedNames are those in a folder that have a mark and, if asked for, those that the upper layer has.
func (v *View) changedNames(folder Entry, stored bool) (names []string) {
	if folder.mark != nil {
		names = slices.Collect(maps.Keys(folder.mark.children))
	}
	if stored && folder.stored {
		names = append(names, realNames(v.storePath(folder.Path))...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// names lists a folder of the view.
func (v *View) names(folder Entry) []string {
	changed, added := v.Corrections(folder)
	names := slices.DeleteFunc(realNames(folder.Real), func(name string) bool {
		item, isChanged := changed[name]
		return isChanged && item.Kind == 0
	})
	for _, item := range added {
		names = append(names, item.Name)
	}
	return names
}

func realNames(folder string) (names []string) {
	entries, _ := os.ReadDir(folder) // what cannot be listed shows nothing
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
