package train

import (
	"time"

	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
)

// speedometer times steps without their compiling. A program's first launch also loads its kernels, and XLA
// takes as long as several steps to double its pool of a card's memory. Steps with either count only if there are no others.
type speedometer struct {
	session    *device.Session
	warm, cold tally

	// As they were when the lap began.
	started time.Time
	waited  time.Duration
	warmups int
	pool    int64
}

type tally struct {
	tokens  int
	elapsed time.Duration
}

func (m *speedometer) start() {
	m.started, m.waited, m.warmups, m.pool = time.Now(), m.session.Waited, m.session.Warmups, m.session.PoolBytes()
}

// lap counts a step that has just ended. The clock runs on, for a next step that is under way already.
func (m *speedometer) lap(tokens int) {
	into := &m.warm
	if m.session.Warmups > m.warmups || m.session.PoolBytes() > m.pool {
		into = &m.cold
	}
	into.tokens += tokens
	into.elapsed += time.Since(m.started) - (m.session.Waited - m.waited)
	m.start()
}

func (m *speedometer) tokensPerSecond() float64 {
	for _, t := range []tally{m.warm, m.cold} {
		if t.tokens > 0 {
			return float64(t.tokens) / t.elapsed.Seconds()
		}
	}
	return 0
}
