package memory

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func ledgerOf(free Size) *Ledger { return NewLedger(func() Size { return free }) }

func TestLeasesWaitUntilTheyFit(t *testing.T) {
	for name, c := range map[string]struct {
		sizes []Size
		// starts are in minutes, and each lease is held for one.
		starts string
	}{
		"all fit":                {[]Size{{4, 4}, {3, 3}, {3, 3}}, "[0 0 0]"},
		"the host is full":       {[]Size{{6, 0}, {5, 0}}, "[0 1]"},
		"the card is full":       {[]Size{{1, 6}, {1, 5}}, "[0 1]"},
		"none jumps the queue":   {[]Size{{6, 0}, {6, 0}, {1, 0}}, "[0 1 1]"},
		"too large is alone":     {[]Size{{1, 0}, {11, 0}, {1, 0}}, "[0 1 2]"},
		"all of it is alone too": {[]Size{All, {1, 0}, All, All}, "[0 1 2 3]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ledger, began, starts := ledgerOf(Size{10, 10}), time.Now(), make([]float64, len(c.sizes))
			var jobs sync.WaitGroup
			for i, size := range c.sizes {
				jobs.Go(func() {
					lease, _ := ledger.Take(t.Context(), size)
					defer lease.Release()
					starts[i] = time.Since(began).Minutes()
					time.Sleep(time.Minute)
				})
				synctest.Wait()
			}
			if jobs.Wait(); fmt.Sprint(starts) != c.starts {
				t.Errorf("%s: they started at %v, want %s", name, starts, c.starts)
			}
		})
	}
}

func TestALeaseGrowsOnlyIntoFreeMemory(t *testing.T) {
	ledger := ledgerOf(Size{Host: 10})
	first, _ := ledger.Take(t.Context(), Size{Host: 2})
	second, _ := ledger.Take(t.Context(), Size{Host: 2})
	if first.Resize(Size{Host: 9}) || !first.Resize(Size{Host: 8}) || ledger.Spare() != (Size{}) {
		t.Errorf("%v is spare", ledger.Spare())
	}
	if second.Release(); !first.Resize(All) {
		t.Error("the only lease could not have everything")
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := ledger.Take(ctx, Size{Host: 1}); !errors.Is(err, context.Canceled) {
		t.Errorf("waiting ended with %v", err)
	}
}

func TestRoomOnTheCards(t *testing.T) {
	for table, want := range map[string]int64{
		"81000, Default\n":               81000 << 20,
		"81000, Default\n300, Default\n": 300 << 20,
		"81000, Exclusive_Process\n":     0,
		"[N/A], Default\n":               0,
		"":                               0,
	} {
		if got := leastFree(table); got != want {
			t.Errorf("%q gives %d, want %d", table, got, want)
		}
	}
}
