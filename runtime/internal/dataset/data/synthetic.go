package data

import (
	"fmt"

	"github.com/trainspec/trainspec/runtime/internal/dataset/source"
)

// The synthetic task: each row walks round a small alphabet at a stride of its own, and now and
// then jumps. A model first learns the alphabet, then the likely successors, and last, from
// context, the row's stride.
const (
	alphabetSize = 26
	alphabetBase = 'a' // clear of most special tokens, and legible under the bytes tokenizer
	maxStride    = 3
	jumpChance   = 0.05
)

func syntheticSource(rows, sequenceLen, vocabSize int, seed int64) (source.Source, error) {
	if rows > maxTokens/sequenceLen {
		return nil, fmt.Errorf("num_rows × sequence_len may be at most %d", maxTokens)
	}
	size := min(alphabetSize, vocabSize)
	base := min(alphabetBase, vocabSize-size)
	shortest := max(minSampleLen, sequenceLen/4)
	return source.Generated("the synthetic data", rows, func(i int) object {
		// rows is in the key so that a smaller set, for evaluation, is not the start of a larger.
		rng := random("synthetic", seed, rows, i)
		ids := make([]any, sequenceLen)
		if i > 0 { // the first row is full, so that even a small set reaches sequence_len
			ids = ids[:shortest+rng.IntN(sequenceLen-shortest+1)]
		}
		stride, letter := 1+rng.IntN(maxStride), rng.IntN(size)
		for position := range ids {
			ids[position] = base + letter
			if letter = (letter + stride) % size; rng.Float64() < jumpChance {
				letter = rng.IntN(size)
			}
		}
		return object{{Key: "input_ids", Value: ids}}
	}), nil
}
