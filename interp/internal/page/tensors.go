package page

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/runtime/job"
)

// tensorMap lays a comparison out with a column for each layer, and a row for each tensor of a layer.
type tensorMap struct {
	report.Tensors
	// Layers starts with -1, for the tensors outside them, if there are any.
	Layers []int
	Rows   []tensorRow
}

type tensorRow struct {
	Kind, Name string
	// Cells has nil where a layer has no such tensor.
	Cells []*tensorCell
}

// tensorCell is the worst of the tensors that share a place, as a layer's experts do.
type tensorCell struct {
	job.TensorDistance
	Heat int
}

var numberInName = regexp.MustCompile(`\b\d+\b`)

func newTensorMap(t report.Tensors) tensorMap {
	m := tensorMap{Tensors: t}
	layerOf := func(d job.TensorDistance) int { return *cmp.Or(d.Layer, new(-1)) }
	m.Layers = lists.SortedSet(lists.Map(t.Tensors, layerOf))
	places := map[[2]string]int{}
	for _, d := range t.Tensors {
		key := [2]string{strings.ReplaceAll(string(d.Kind), "_", "-"), numberInName.ReplaceAllString(d.Name, "*")}
		if _, seen := places[key]; !seen {
			places[key], m.Rows = len(m.Rows), append(m.Rows, tensorRow{key[0], key[1], make([]*tensorCell, len(m.Layers))})
		}
		cell := &m.Rows[places[key]].Cells[slices.Index(m.Layers, layerOf(d))]
		if *cell == nil || d.Floors() > (*cell).Floors() {
			*cell = &tensorCell{d, heat(d.Floors(), t.Tolerance)}
		}
	}
	return m
}

// heat is 0 or 1 within the tolerance, and up to 4 beyond it.
func heat(floors, tolerance float64) (level int) {
	for _, limit := range []float64{min(2, tolerance), tolerance, 10 * tolerance, 1000 * tolerance} {
		if floors > limit {
			level++
		}
	}
	return level
}

// Label is the distance in floors, in at most four characters.
func (c tensorCell) Label() string {
	if floors := c.Floors(); floors < 9.95 {
		return fmt.Sprintf("%.1f", floors)
	} else if floors < 999.5 {
		return fmt.Sprintf("%.0f", floors)
	}
	return strings.NewReplacer("e+0", "e", "e+", "e").Replace(fmt.Sprintf("%.0e", c.Floors()))
}
