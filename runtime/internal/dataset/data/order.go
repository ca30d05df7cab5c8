package data

import (
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/job"
)

// random is a generator that depends on its key alone. Changing a key changes users' recorded losses.
func random(key ...any) *rand.Rand {
	return rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Appendln(nil, key...))))
}

// rowOrder is the order in which an epoch takes n rows.
func rowOrder(n int, j *job.Job, epoch int) []int {
	if j.Shuffle {
		return random("epoch", j.Seed, epoch).Perm(n)
	}
	return lists.Range(0, n)
}

// shuffle mixes examples before they are packed.
func shuffle(examples []example, seed int64) {
	random("packing", seed).Shuffle(len(examples), func(a, b int) { examples[a], examples[b] = examples[b], examples[a] })
}

// holdOut sets a seeded share of the examples aside, rounded up. Both parts keep their order.
func holdOut(examples []example, share float64, seed int64) (train, eval []example, err error) {
	const roundingError = 1e-12 // 0.07 × 100 is a little over 7
	held := int(math.Ceil(min(share, 1) * float64(len(examples)) * (1 - roundingError)))
	if held >= len(examples) {
		return nil, nil, fmt.Errorf("val_set_size = %v leaves none of %s to train on", share, countRows(len(examples)))
	}
	train, eval = pick(examples, held, random("validation", seed))
	return train, eval, nil
}

// pick draws n of the examples. Both parts keep their order.
func pick(examples []example, n int, rng *rand.Rand) (rest, picked []example) {
	for i, rank := range rng.Perm(len(examples)) {
		if rank < n {
			picked = append(picked, examples[i])
		} else {
			rest = append(rest, examples[i])
		}
	}
	return rest, picked
}
