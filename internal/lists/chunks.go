package lists

import (
	"runtime"

	"golang.org/x/sync/errgroup"
)

// InChunks does work on the places up to n, on every core. The chunks are the same on any machine.
func InChunks(n int, work func(start, end int)) {
	const chunk = 1 << 16
	if n <= chunk {
		work(0, n)
		return
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for start := 0; start < n; start += chunk {
		group.Go(func() error {
			work(start, min(start+chunk, n))
			return nil
		})
	}
	_ = group.Wait() // no work fails
}
