package device

import (
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/gomlx/go-xla/pkg/pjrt"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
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
	Build func(t *Trace, inputs, updates []*graph.Node) (outputs, updated []*graph.Node)
}

// program is a traced computation, compiling or compiled.
type program struct {
	name    string
	results []shapes.Shape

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
	p := s.program(c, func(t *Trace) {
		outputs, updated := c.Build(t, t.parameters(c.Inputs), t.parameters(c.Updates))
		var placements []Placement
		for _, a := range c.Updates {
			placements = append(placements, a.Placement)
		}
		placements = append(placements, slices.Repeat([]Placement{Sharded}, len(outputs))...)
		t.finish(slices.Concat(updated, outputs), placements, len(updated))
	})
	var outputs []*Array
	for _, shape := range p.results[len(c.Updates):] {
		outputs = append(outputs, s.Declare(shape, Sharded))
	}
	s.launch(p, c.Inputs, c.Updates, outputs)
	return outputs
}

// program finds a program, or traces it and starts to compile it.
func (s *Session) program(c Call, build func(*Trace)) *program {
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
	t := s.newTrace(c.Name)
	defer t.close()
	build(t)
	p := &program{name: c.Name, results: t.results, ready: make(chan struct{}), err: s.err}
	s.programs[string(key)] = p
	if s.Waited += time.Since(started); p.err != nil {
		close(p.ready)
		return p
	}
	go s.compile(p, t.text, compileOptions(s.Kind, c.Quick))
	return p
}

func (s *Session) compile(p *program, text, options []byte) {
	defer close(p.ready)
	compilers <- struct{}{}
	defer func() { <-compilers }()

	config := s.client.pjrt.Compile().WithStableHLO(text)
	if s.Devices > 1 {
		config = config.WithShardy(s.Devices)
	}
	key := s.cache.key(text, options)
	var serialized []byte
	p.executable, serialized, p.err = compileHooked(config, options, s.cache.load(key))
	if p.stored = len(serialized) > 0; p.stored {
		s.cache.store(key, serialized)
	}
}

// launch runs p. Its results are the updates, then the outputs.
func (s *Session) launch(p *program, inputs, updates, outputs []*Array) {
	if s.need(0); s.idle() || !s.await(p) {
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
	for i, a := range slices.Concat(updates, outputs) {
		a.buffers = a.buffers[:0]
		for device := range s.Devices {
			a.buffers = append(a.buffers, buffers[device*len(p.results)+i])
		}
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
