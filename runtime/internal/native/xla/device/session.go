package device

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gomlx/go-xla/pkg/pjrt"
	lru "github.com/hashicorp/golang-lru/v2"
)

// peekedArrays is how many arrays Peek remembers: a value, its gradient and two moments.
const peekedArrays = 4

// Session is one job's use of a device: its arrays, its programs and its memory.
//
// Its first failure sticks. From then on, and during a dry run, arrays have shapes
// but no contents, so callers check Err only where they use a value that they read.
type Session struct {
	*Device
	// Ranks is the length of the leading axis of activations. It is spread over Devices
	// devices; where those are fewer, several ranks run folded onto each.
	Ranks, Devices int
	// Deterministic has a card add in a fixed order, as a CPU does. Set it before the first program.
	Deterministic bool
	// Waited is the time spent waiting for the compiler, and Warmups the number of programs run so far.
	Waited  time.Duration
	Warmups int

	client   *client
	programs map[string]*program
	links    map[string]*link
	chain    *chain // inside Link
	arrays   map[*Array]struct{}
	peeked   *lru.Cache[*pjrt.Buffer, []byte]
	closed   atomic.Bool
	dry      bool
	err      error

	live, peak, capacity int64 // bytes on each device
	rehearsed            int64 // the peak of the dry runs
	linkScratch          int64 // of all the links admitted
}

// NewSession starts a session, which must be closed. maxDevices, unless 0, folds the ranks onto no more than that many.
func (d *Device) NewSession(ranks, maxDevices int) (*Session, error) {
	c, err := d.client(ranks)
	if err != nil {
		return nil, err
	}
	devices := min(ranks, c.pjrt.NumDevices())
	if maxDevices > 0 {
		devices = min(devices, maxDevices)
	}
	for ranks%devices != 0 {
		devices--
	}
	capacity := int64(float64(d.card.memory) * cardShare)
	if d.Kind == CPU {
		capacity = availableMemory() / int64(devices)
	}
	peeked, err := lru.New[*pjrt.Buffer, []byte](peekedArrays)
	return &Session{
		Device: d, Ranks: ranks, Devices: devices,
		client: c, capacity: capacity,
		programs: map[string]*program{}, links: map[string]*link{},
		arrays: map[*Array]struct{}{}, peeked: peeked,
	}, err
}

// DryRun runs work on shapes alone. That starts the compiling of its programs in the
// background, and finds out whether its arrays fit, before anything is allocated.
func (s *Session) DryRun(work func()) error {
	s.dry = true
	work()
	s.dry = false
	s.rehearsed, s.peak = max(s.rehearsed, s.peak), 0
	return s.err
}

// CheckFits fails if that many more bytes would not fit on each device.
func (s *Session) CheckFits(bytes int64) error { return s.DryRun(func() { s.need(bytes) }) }

// Fits reports whether that many more bytes would fit on each device.
func (s *Session) Fits(bytes int64) bool { return s.live+bytes <= s.capacity }

// Err is the session's first failure.
func (s *Session) Err() error { return s.err }

// LiveBytes is what the session's arrays take on one device.
func (s *Session) LiveBytes() int64 { return s.live }

// PeakBytes is the most that the session's arrays and its programs' scratch space took on one device.
func (s *Session) PeakBytes() int64 { return s.peak }

// Close frees all that the session holds.
func (s *Session) Close() {
	for a := range s.arrays {
		s.Free(a)
	}
	compiled := false
	for _, p := range s.programs {
		p.destroy()
		compiled = compiled || p.stored
	}
	s.closed.Store(true)
	for _, l := range s.links {
		go l.destroy() // one that is still compiling holds nobody up
	}
	if compiled || len(s.links) > 0 {
		s.cache.trim()
	}
}

func (s *Session) idle() bool { return s.dry || s.err != nil }

func (s *Session) fail(doing string, err error) {
	if s.err != nil || err == nil {
		return
	}
	if strings.Contains(strings.ToLower(err.Error()), "out of memory") {
		err = fmt.Errorf("%s ran out of memory; %s: %w", s.Name, memoryAdvice, err)
	}
	s.err = fmt.Errorf("%s: %w", doing, err)
}

const memoryAdvice = "try a smaller model, micro_batch_size or sequence_len, gradient_checkpointing, lora or weights_precision"

// need records that extra bytes are about to be used, and fails the session if they do not fit.
func (s *Session) need(extra int64) {
	s.peak = max(s.peak, s.live+extra)
	if s.peak > s.capacity && s.err == nil {
		s.err = fmt.Errorf("the job is too large for memory: it needs at least %s on each device, and %s has %s to give; %s",
			humanize.IBytes(uint64(s.peak)), s.Name, humanize.IBytes(uint64(s.capacity)), memoryAdvice)
	}
}
