package train

import (
	"time"

	"github.com/trainspec/trainspec/runtime/internal/device"
)

// speedometer times steps without their compiling. A program's first launch also loads
// its kernels, so steps with one count only if there are no others.
type speedometer struct{ warm, cold tally }

type tally struct {
	tokens  int
	elapsed time.Duration
}

func (m *speedometer) time(s *device.Session, tokens int, step func()) {
	started, waited, warmups := time.Now(), s.Waited, s.Warmups
	step()
	into := &m.warm
	if s.Warmups > warmups {
		into = &m.cold
	}
	into.tokens += tokens
	into.elapsed += time.Since(started) - (s.Waited - waited)
}

func (m speedometer) tokensPerSecond() float64 {
	for _, t := range []tally{m.warm, m.cold} {
		if t.tokens > 0 {
			return float64(t.tokens) / t.elapsed.Seconds()
		}
	}
	return 0
}
