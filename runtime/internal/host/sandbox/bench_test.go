//go:build linux && amd64

package sandbox

import (
	"os"
	"testing"
)

func init() {
	parts["look"] = func([]string) {
		for range looks {
			_, _ = os.Lstat("/usr/lib/os-release")
		}
	}
}

const looks = 50_000

// BenchmarkLookingAtAFile times the call that Python makes most, with the gate of Linux 6.6 and without.
func BenchmarkLookingAtAFile(b *testing.B) {
	for name, o := range map[string]Options{"gate": {}, "no gate": {WithoutGate: true}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run(b, playing("look"), b.TempDir(), o)
			}
			b.ReportMetric(b.Elapsed().Seconds()*1e6/float64(b.N*looks), "µs/call")
		})
	}
}
