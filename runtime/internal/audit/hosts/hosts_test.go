package hosts

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

func TestAHostThatFallsSilentIsNotWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, started := t.TempDir(), time.Now()
		m := New(shared, filepath.Join(shared, "ours"))
		defer m.Close()
		m.Notice([]*record.Process{{Setting: record.Setting{Rank: 1, WorldSize: 2}, Launch: &record.Launch{ID: "00"}, Updates: []*record.Update{{}}}})
		if err := write(filepath.Join(m.dir, "0"+reportSuffix), report{Host: "lost", Ranks: []int{0}, Recording: "theirs"}); err != nil {
			t.Fatal(err)
		}
		others, err := m.Gather(t.Context(), nil)
		if waited := time.Since(started); others != nil || err != nil || waited < longestSilence || waited > longestSilence+time.Second {
			t.Errorf("got %v and %v after %v", others, err, waited)
		}
	})
}
