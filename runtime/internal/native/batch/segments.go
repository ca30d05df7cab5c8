package batch

import (
	"maps"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
)

// planSegments settles the spans that packs take under the fused kernel, whose time grows with the span:
// one that fits the longest sample, and if it is worth many shapes, shorter ones for the batches that they fit.
func (g *Geometry) planSegments(packs []data.Row, manyShapes bool) {
	g.segmentsPerSpan = map[int]int{}
	length := g.length(nil)
	for span := spanOf(packs, length); ; span /= 2 {
		spans, most := length/span, 2 // with one, XLA would not take the offsets
		for _, pack := range packs {
			if longestSample(pack) <= span {
				most = max(most, roundUp(len(segmentStarts(pack, length, span)), spans)/spans)
			}
		}
		if g.segmentsPerSpan[span] = most; !manyShapes || !halves(span) {
			return
		}
	}
}

// halves reports whether half of a span would still be a whole number of cuDNN's tiles.
func halves(span int) bool { return span%128 == 0 }

// spanOf is the shortest span that fits every sample.
func spanOf(packs []data.Row, length int) int {
	span, longest := length, longestSample(slices.Concat(packs...))
	for halves(span) && span/2 >= longest {
		span /= 2
	}
	return span
}

func longestSample(samples []data.Sample) (longest int) {
	for _, sample := range samples {
		longest = max(longest, len(sample.IDs))
	}
	return longest
}

// segmentStarts cuts a pack into its samples, and its padding into pieces of at most a span.
// The kernel writes only what some segment covers.
func segmentStarts(pack data.Row, length, span int) (starts []int) {
	next := 0
	for _, sample := range pack {
		starts = append(starts, next)
		next += len(sample.IDs)
	}
	for ; next < length; next += span {
		starts = append(starts, next)
	}
	return starts
}

// Packs reports whether rows hold several samples.
func (g Geometry) Packs() bool { return g.segmentsPerSpan != nil }

// Segments gives attention.Fused its Span and Bounds for a batch of packs.
func (g Geometry) Segments(b *Batch) (span int, encoded tensor.Tensor) {
	span = max(spanOf(b.Rows, b.Length), slices.Min(slices.Collect(maps.Keys(g.segmentsPerSpan))))
	tokens := g.RowsAtOnce() * b.Length
	bounds := slices.Repeat([]int32{int32(tokens)}, tokens/span*g.segmentsPerSpan[span]+1)
	next := 0
	for r := range g.RowsAtOnce() {
		var pack data.Row
		if r < len(b.Rows) {
			pack = b.Rows[r]
		}
		for _, start := range segmentStarts(pack, b.Length, span) {
			bounds[next] = int32(r*b.Length + start)
			next++
		}
	}
	return span, tensor.Of(bounds, len(bounds))
}
