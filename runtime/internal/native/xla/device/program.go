package device

import (
	"errors"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/gomlx/go-xla/pkg/pjrt"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

// Call is one launch of a program.
type Call struct {
	// Name and the arrays' shapes identify the program: Build runs only for a new one.
	Name string
	// Quick compiles it several times faster on a CPU, into slower code.
	Quick bool
	// Inputs are only read. Updates are overwritten in place.
	Inputs, Updates []*Array
	// Build returns new arrays, which are sharded over the ranks, and a value for each update.
	Build func(t *tracing.Trace, inputs, updates []*graph.Node) (outputs, updated []*graph.Node)
}

// program is a traced computation, compiling or compiled.
type program struct {
	name    string
	results []shapes.Shape
	text    []byte

	ready      chan struct{} // closed once the fields below are set
	executable *pjrt.LoadedExecutable
	stored     bool
	err        error

	warm bool
}

// compilers bounds the compiles that run at once.
var compilers = make(chan struct{}, runtime.GOMAXPROCS(0))

// Run launches a call and returns its outputs. It may return before the device has finished.
func (s *Session) Run(c Call) []*Array {
	p := s.program(c, func(t *tracing.Trace) ([]byte, []shapes.Shape) {
		parameter := func(a *Array) *graph.Node { return t.Input(a.Shape, a.Placement) }
		outputs, updated := c.Build(t, lists.Map(c.Inputs, parameter), lists.Map(c.Updates, parameter))
		placements := lists.Map(c.Updates, func(a *Array) Placement { return a.Placement })
		placements = append(placements, slices.Repeat([]Placement{Sharded}, len(outputs))...)
		return t.Finish(slices.Concat(updated, outputs), placements, len(updated))
	})
	outputs := lists.Map(p.results[len(c.Updates):], func(shape shapes.Shape) *Array { return s.Declare(shape, Sharded) })
	s.launch(p, c.Inputs, c.Updates, outputs)
	return outputs
}

// program finds a program, or traces it and starts to compile it.
func (s *Session) program(c Call, build func(*tracing.Trace) (text []byte, results []shapes.Shape)) *program {
	key := []byte(c.Name)
	for _, a := range slices.Concat(c.Inputs, c.Updates) {
		key = strconv.AppendBool(append(key, '|', byte(a.Shape.DType)), bool(a.Placement))
		for _, length := range a.Shape.Dimensions {
			key = strconv.AppendInt(append(key, ','), int64(length), 10)
		}
	}
	if p := s.programs[string(key)]; p != nil {
		return p
	}
	started := time.Now()
	t := tracing.New(s.client.backend, c.Name, tracing.Target{OnCard: s.Kind == CUDA, Ranks: s.Ranks, Devices: s.Devices})
	defer t.Close()
	p := &program{name: c.Name, ready: make(chan struct{}), err: s.err}
	p.text, p.results = build(t)
	s.programs[string(key)] = p
	if s.Waited += time.Since(started); p.err != nil {
		close(p.ready)
		return p
	}
	go s.compile(p, compilers, s.compileOptions(c.Quick))
	return p
}

// compile waits for one of turns.
func (s *Session) compile(p *program, turns chan struct{}, options []byte) {
	defer close(p.ready)
	key := s.cache.key(p.text, options)
	defer s.cache.reserve(key, &s.closed)()
	turns <- struct{}{}
	defer func() { <-turns }()
	if s.closed.Load() {
		p.err = errors.New("its job has ended")
		return
	}

	config := s.client.pjrt.Compile().WithStableHLO(p.text)
	if s.Devices > 1 {
		config = config.WithShardy(s.Devices)
	}
	var serialized []byte
	p.executable, serialized, p.err = compileHooked(config, options, s.cache.load(key))
	if p.stored = len(serialized) > 0; p.stored {
		s.cache.store(key, serialized)
	}
}

// launch runs p. Its results are the updates, then the outputs.
func (s *Session) launch(p *program, inputs, updates, outputs []*Array) {
	if s.chain != nil {
		s.chain.launches = append(s.chain.launches, launched{p, inputs, updates, outputs})
	}
	if s.need(0); s.idle() || s.chain != nil && s.chain.deferred || !s.await(p) {
		return
	}
	if s.need(p.executable.OnDeviceMemoryUsageStats.Temporary); s.err != nil {
		return
	}
	var arguments []*pjrt.Buffer
	var donated []bool
	for device := range s.Devices {
		for i, a := range slices.Concat(inputs, updates) {
			arguments = append(arguments, a.buffers[device])
			donated = append(donated, i >= len(inputs))
		}
	}
	buffers, err := p.executable.Execute(arguments...).SetDonate(donated).Done()
	if err != nil {
		s.fail("running "+p.name, err)
		return
	}
	results := slices.Concat(updates, outputs)
	for i, a := range results {
		a.buffers = a.buffers[:0]
		for device := range s.Devices {
			a.buffers = append(a.buffers, buffers[device*len(results)+i])
		}
	}
}

func (p *program) done() bool {
	select {
	case <-p.ready:
		return true
	default:
		return false
	}
}

// destroy waits for p, and frees it.
func (p *program) destroy() {
	if <-p.ready; p.err == nil {
		_ = p.executable.Destroy() // nothing is left to do about a failure
	}
}

// await reports whether p compiled.
func (s *Session) await(p *program) bool {
	if !p.warm {
		started := time.Now()
		<-p.ready
		s.Waited += time.Since(started)
		s.Warmups++
		p.warm = true
	}
	s.fail("compiling "+p.name, p.err)
	return p.err == nil
}
