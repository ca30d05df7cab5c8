package data

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/job"
)

func mixesPairsWithSamples(spec *job.Dataset) bool {
	return slices.ContainsFunc(spec.Parts(), func(part *job.Dataset) bool {
		return (part.Format == preferenceFormat) != (spec.Format == preferenceFormat)
	})
}

// combine joins datasets end to end, or mixes them if they have weights. Their rows are numbered as if joined.
func combine(name string, parts []*dataset, specs []*job.Dataset, seed int64) (*dataset, error) {
	if len(parts) == 1 {
		return parts[0], nil
	}
	weighted := slices.ContainsFunc(specs, func(spec *job.Dataset) bool { return spec.Weight != 0 })
	if weighted {
		if err := keepShares(parts, specs, seed); err != nil {
			return nil, err
		}
	}
	type placed struct {
		*example
		at float64 // how far through its dataset, from 0 to 1
	}
	var order []placed
	whole := &dataset{name: name, synthetic: true}
	for _, part := range parts {
		for i := range part.examples {
			e := &part.examples[i]
			e.number(whole.indices + e.Index/samplesPerRow(part.examples))
			order = append(order, placed{e, (float64(i) + 0.5) / float64(len(part.examples))})
		}
		whole.indices += part.indices
		whole.tooLong.merge(part.tooLong)
		whole.tooShort.merge(part.tooShort)
		whole.notes, whole.synthetic = append(whole.notes, part.notes...), whole.synthetic && part.synthetic
	}
	if weighted { // so that the shares hold in any stretch, without shuffling too
		slices.SortStableFunc(order, func(a, b placed) int { return cmp.Compare(a.at, b.at) })
	}
	whole.examples = lists.Map(order, func(p placed) example { return *p.example })
	return whole, nil
}

// keepShares cuts datasets down to the largest mix that has those weights and repeats no row.
// A repeated row could be both trained on and held out.
func keepShares(parts []*dataset, specs []*job.Dataset, seed int64) error {
	rowsPerWeight := math.Inf(1)
	for i, part := range parts {
		if weight := specs[i].Weight; !(weight > 0) || math.IsInf(weight, 0) {
			return errors.New("to be mixed, every dataset needs a weight above 0")
		}
		rowsPerWeight = min(rowsPerWeight, float64(len(part.examples))/specs[i].Weight)
	}
	for i, part := range parts {
		total := len(part.examples)
		kept := int(math.Round(min(rowsPerWeight*specs[i].Weight, float64(total))))
		if kept == 0 {
			return fmt.Errorf("the weight %v leaves %s no row, as no other dataset's rows are repeated", specs[i].Weight, part.name)
		}
		if kept < total {
			_, part.examples = pick(part.examples, kept, random("mix", seed, i))
			part.note("took %d of its %d rows, to keep to the weights", kept, total)
		}
	}
	return nil
}
