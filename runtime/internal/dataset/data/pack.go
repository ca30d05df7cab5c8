package data

import (
	"math/bits"
	"slices"

	"github.com/trainspec/trainspec/runtime/job"
)

func formRows(examples []example, j *job.Job) []Row {
	samples := make([]Sample, 0, len(examples))
	for i := range examples {
		for side := range examples[i].sides {
			samples = append(samples, side.Sample)
		}
	}
	if j.SamplePacking {
		return packFirstFit(samples, j.SequenceLen)
	}
	return slices.Collect(slices.Chunk(Row(samples), samplesPerRow(examples)))
}

func samplesPerRow(examples []example) int {
	if len(examples) > 0 && examples[0].rejected != nil {
		return 2
	}
	return 1
}

// packFirstFit puts each sample into the first pack with room for it, in O(n log n).
func packFirstFit(samples []Sample, capacity int) []Row {
	// A binary tree whose leaves are packs. Each node holds the fill of the emptiest pack below it.
	leaves := 1 << bits.Len(uint(len(samples)))
	fill := make([]int, 2*leaves)
	var packs []Row
	for _, s := range samples {
		node := 1
		for node < leaves {
			if node *= 2; fill[node]+len(s.IDs) > capacity {
				node++
			}
		}
		if node-leaves == len(packs) {
			packs = append(packs, nil)
		}
		packs[node-leaves] = append(packs[node-leaves], s)
		fill[node] += len(s.IDs)
		for node /= 2; node > 0; node /= 2 {
			fill[node] = min(fill[2*node], fill[2*node+1])
		}
	}
	return packs
}
