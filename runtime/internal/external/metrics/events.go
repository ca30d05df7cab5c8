package metrics

import (
	"bytes"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensorboard"
)

// event is a scalar, and the directory of its file, which TensorBoard calls a run.
type event struct {
	tensorboard.Scalar
	dir string
}

// readEvents takes one file. What a later one purges is dropped from the earlier ones beside it.
func readEvents(t *table, path string, content []byte) error {
	scalars, purgedFrom, err := tensorboard.Read(bytes.NewReader(content))
	dir := filepath.Dir(path)
	t.events = slices.DeleteFunc(t.events, func(e event) bool { return e.dir == dir && e.Step >= purgedFrom })
	for _, scalar := range scalars {
		t.events = append(t.events, event{scalar, dir})
	}
	return err
}

// tabulateEvents joins a tag's values across directories, as a restart or each rank leaves them, unless they are separate curves.
func (t *table) tabulateEvents() {
	dirs := map[string]map[string]bool{}
	for _, e := range t.events {
		if dirs[e.Tag] == nil {
			dirs[e.Tag] = map[string]bool{}
		}
		dirs[e.Tag][e.dir] = true
	}
	clashes := clashingTags(t.events, dirs)
	for _, e := range t.events {
		key, grouped := t.keyInGroup(e)
		switch shared := len(dirs[e.Tag]) > 1; {
		case grouped:
			t.column(e.Tag+"/"+key).put(e.Step, e.Value)
			if !shared {
				t.column(e.Tag).put(e.Step, e.Value)
			}
		case clashes[e.Tag] && e.dir != filepath.Clean(t.path):
			t.column(strings.TrimPrefix(e.dir, filepath.Clean(t.path)+"/")+"/"+e.Tag).put(e.Step, e.Value)
		default:
			t.column(e.Tag).put(e.Step, e.Value)
		}
	}
	t.events = nil
}

// keyInGroup recognises the directory that add_scalars makes for each key: TAG_KEY in PyTorch, and TAG/KEY in tensorboardX.
func (t *table) keyInGroup(e event) (key string, ok bool) {
	if e.dir == filepath.Clean(t.path) {
		return "", false
	}
	if strings.HasSuffix(filepath.Dir(e.dir), "/"+e.Tag) {
		return filepath.Base(e.dir), true
	}
	return strings.CutPrefix(filepath.Base(e.dir), strings.ReplaceAll(e.Tag, "/", "_")+"_")
}

// clashingTags are those for which two directories hold different values at one step.
func clashingTags(events []event, dirs map[string]map[string]bool) map[string]bool {
	type place struct {
		tag  string
		step int
	}
	clashes, first := map[string]bool{}, map[place]event{}
	for _, e := range events {
		if len(dirs[e.Tag]) == 1 {
			continue
		}
		if other, ok := first[place{e.Tag, e.Step}]; !ok {
			first[place{e.Tag, e.Step}] = e
		} else if other.dir != e.dir && math.Float64bits(other.Value) != math.Float64bits(e.Value) {
			clashes[e.Tag] = true
		}
	}
	return clashes
}
