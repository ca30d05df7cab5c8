package overlay

import (
	"path/filepath"
	"strings"
)

// mark says how the lower layer differs from the real files at one path. The zero mark only leads to others.
type mark struct {
	parent   *mark
	name     string
	children map[string]*mark

	// hidden takes the real file away, and origin shows another in its place.
	hidden bool
	origin string
	// linkOf is the other name that a hard link was made from.
	linkOf string
	// attributes replace those of the real file. touched is set if that was asked for, and is not only a folder's time.
	attributes *Attributes
	touched    bool
	// copyOf is the real file whose content the upper layer's started from.
	copyOf string
	// unlisted paths can be used, but their folder does not list them.
	unlisted bool
}

func (m *mark) child(name string) *mark {
	if m == nil {
		return nil
	}
	return m.children[name]
}

func (m *mark) adopt(name string, child *mark) {
	if m.children == nil {
		m.children = map[string]*mark{}
	}
	m.children[name], child.parent, child.name = child, m, name
}

// path is where the mark is now, unless it has been replaced.
func (m *mark) path(root *mark) (path string, attached bool) {
	for ; m != root; m = m.parent {
		if m.parent.child(m.name) != m {
			return "", false
		}
		path = "/" + m.name + path
	}
	return path, true
}

// markAt makes the mark if there is none.
func (v *View) markAt(path string) *mark {
	v.Forget()
	m := v.root
	for name := range strings.SplitSeq(path[1:], "/") {
		if name == "" {
			break
		}
		if m.child(name) == nil {
			m.adopt(name, &mark{})
		}
		m = m.child(name)
	}
	return m
}

// setMark replaces the marks at and below a path.
func (v *View) setMark(path string, m *mark) {
	v.markAt(filepath.Dir(path)).adopt(filepath.Base(path), m)
	if m.origin != "" {
		v.origins[m.origin] = m
	}
}
