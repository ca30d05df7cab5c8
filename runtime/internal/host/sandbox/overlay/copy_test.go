package overlay

import (
	"errors"
	"math"
	"testing"

	"golang.org/x/sys/unix"
)

func TestACopyMustNotFillTheDisk(t *testing.T) {
	view, err := New(Layout{Output: t.TempDir(), Store: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	petabyte := unix.Stat_t{Blocks: 1e15 / 512}
	if err := view.admitCopy(Entry{Path: "/rows"}, petabyte, math.MaxInt64); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("all of it: %v", err)
	}
	if err := view.admitCopy(Entry{Path: "/rows"}, petabyte, 1000); err != nil || view.LargeCopies != nil {
		t.Errorf("its start: %v, %v", err, view.LargeCopies)
	}
}
