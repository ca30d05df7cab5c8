// Package random makes random draws that depend on what they are for, never on the
// order in which they are made. That is why ranks and micro-batches cannot change them.
package random

import (
	"hash/fnv"
	"math/rand/v2"

	"github.com/trainspec/trainspec/internal/lists"
)

// Key stands for a path such as (seed, step, sample, position).
type Key uint64

// With extends the path by a number. It is SplitMix64's step.
func (k Key) With(n int) Key {
	x := uint64(k) + (uint64(n)+1)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return Key(x ^ x>>31)
}

// Named extends the path by a name.
func (k Key) Named(name string) Key {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return k.With(int(hash.Sum64()))
}

// Seed starts a path.
func Seed(seed int64) Key { return Key(0).With(int(seed)) }

// Draw returns n values. The first values are the same whatever n is.
func (k Key) Draw(n int, draw func(*rand.Rand) float64) []float32 {
	values := make([]float32, n)
	lists.InChunks(n, func(start, end int) {
		source := rand.New(rand.NewPCG(uint64(k), uint64(k.With(start))))
		for i := start; i < end; i++ {
			values[i] = float32(draw(source))
		}
	})
	return values
}
