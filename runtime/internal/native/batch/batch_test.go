package batch

import (
	"fmt"
	"slices"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/attention"
)

func TestRowsAreSplitAsEachRingSays(t *testing.T) {
	ids := []int32{10, 11, 12, 13, 14, 15, 16, 17}
	for ring, want := range map[string]string{
		attention.RoundTrip: "[[10>11 11>12 12>13 13>14] [14>15 15>16 16>17]]",
		attention.AllGather: "[[10>11 11>12 12>13 13>14] [14>15 15>16 16>17]]",
		attention.Zigzag:    "[[10>11 11>12 16>17] [12>13 13>14 14>15 15>16]]",
	} {
		g := Geometry{Ring: attention.Ring{Function: ring, Size: 2}, dataRanks: 1, rows: 1, rowsPerItem: 1, longest: 8, multiple: 4}
		b := g.deal([]data.Row{{{IDs: ids, Labels: ids}}}, 0)
		got := make([][]string, 2)
		for rank, targets := range b.Targets {
			for _, target := range targets {
				got[rank] = append(got[rank], fmt.Sprint(b.Tokens[rank][target.Offset].ID, ">", target.Label))
			}
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s deals %v, want %s", ring, got, want)
		}
	}
}

func samples(lengths ...int) (row data.Row) {
	for _, length := range lengths {
		row = append(row, data.Sample{IDs: make([]int32, length), Labels: make([]int32, length)})
	}
	return row
}

func TestLengthsComeInFewSizes(t *testing.T) {
	g := Geometry{longest: 500, multiple: 16}
	for tokens, want := range map[int]int{2: 16, 33: 48, 64: 64, 65: 96, 97: 128, 257: 384, 385: 512, 500: 512} {
		if got := g.length([]data.Row{samples(tokens)}); got != want {
			t.Errorf("%d tokens are padded to %d, want %d", tokens, got, want)
		}
	}
}

func TestSegmentsCoverSamplesAndPadding(t *testing.T) {
	packs := []data.Row{samples(60, 40, 20)}
	g := Geometry{Ring: attention.Ring{Size: 1}, dataRanks: 1, rows: 2, rowsPerItem: 1, shortest: 256, longest: 256, multiple: 64}
	g.planSegments(packs, false)
	span, bounds := g.Segments(g.deal(packs, 0))
	want := []int32{0, 60, 100, 120, 184, 248, 256, 320, 384, 448, 512, 512, 512, 512, 512, 512, 512}
	if got := tensor.View[int32](bounds.Data); span != 64 || !slices.Equal(got, want) {
		t.Errorf("spans of %d with bounds %v, want 64 and %v", span, got, want)
	}
}

func TestOnlyALongJobGivesBatchesSpansOfTheirOwn(t *testing.T) {
	packs := []data.Row{samples(200, 50), samples(100, 100, 20, 20), samples(10, 10, 10, 10, 10, 10, 10, 10, 10)}
	for long, want := range map[bool][]int{false: {256, 256, 256}, true: {256, 128, 64}} {
		g := Geometry{Ring: attention.Ring{Size: 1}, dataRanks: 1, rows: 1, rowsPerItem: 1, shortest: 256, longest: 256, multiple: 64}
		g.planSegments(packs, long)
		for i, b := range g.Split(packs, 0) {
			span, encoded := g.Segments(b)
			bounds := tensor.View[int32](encoded.Data)
			for k := range len(bounds) - 1 {
				if length := int(bounds[k+1] - bounds[k]); length > span || k < len(packs[i]) && length != len(packs[i][k].IDs) {
					t.Errorf("pack %d has the bounds %v in spans of %d", i, bounds, span)
				}
			}
			if span != want[i] || bounds[len(bounds)-1] != 256 {
				t.Errorf("pack %d has spans of %d, want %d, and the bounds %v", i, span, want[i], bounds)
			}
		}
	}
}

func TestLossChunksFitTheTargets(t *testing.T) {
	for length, want := range map[int]int{1024: 4096, 551: 4608, 376: 3072, 9: 2048} {
		g := Geometry{Ring: attention.Ring{Size: 1}, rows: 8, rowsPerItem: 1, widest: 1024, usualChunk: 4096}
		if g.fitLossChunk([]data.Row{samples(length)}, 1); g.lossChunk != want {
			t.Errorf("rows of %d tokens get chunks of %d, want %d", length, g.lossChunk, want)
		}
	}
}

func TestChunksGrowOnlyAsFarAsTheTargetsNeed(t *testing.T) {
	for length, want := range map[int]int{4096: 16384, 1024: 8192, 376: 3072} {
		g := Geometry{Ring: attention.Ring{Size: 1}, rows: 8, rowsPerItem: 1, widest: 4096, usualChunk: 4096}
		if g.EnlargeChunks([]data.Row{samples(length)}); g.lossChunk != want {
			t.Errorf("rows of %d tokens get chunks of %d, want %d", length, g.lossChunk, want)
		}
	}
}
