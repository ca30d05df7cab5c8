package syntax

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// Ref is a reference such as run.a.data.rows, as far as it is spelt out.
type Ref struct {
	// Path starts with the root. It ends before the first index that is not a literal string.
	Path      []string
	Traversal hcl.Traversal
}

// NewRef reads the path of an absolute traversal.
func NewRef(traversal hcl.Traversal) Ref {
	ref := Ref{Path: []string{traversal.RootName()}, Traversal: traversal}
	for _, step := range traversal[1:] {
		if attr, ok := step.(hcl.TraverseAttr); ok {
			ref.Path = append(ref.Path, attr.Name)
		} else if index, ok := step.(hcl.TraverseIndex); ok && index.Key.Type() == cty.String && index.Key.IsKnown() {
			ref.Path = append(ref.Path, index.Key.AsString())
		} else {
			break
		}
	}
	return ref
}

// Part is the i-th word of the path, or "" past its end.
func (r Ref) Part(i int) string {
	if i < len(r.Path) {
		return r.Path[i]
	}
	return ""
}

// Root is the first word.
func (r Ref) Root() string { return r.Path[0] }

// Name is the declaration referred to. It is "" where the name is computed, as in model[case.size].
func (r Ref) Name() string { return r.Part(1) }

// Range spans the path's first n words.
func (r Ref) Range(n int) hcl.Range { return r.Traversal[:n].SourceRange() }
