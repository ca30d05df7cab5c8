// Package tracing turns GoMLX graphs into StableHLO, and adds the operations and gradients that GoMLX lacks.
package tracing

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gomlx/go-xla/pkg/stablehlo"
	"github.com/gomlx/gomlx/backends"
	"github.com/gomlx/gomlx/pkg/core/distributed"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"
)

const meshName, meshAxis = "mesh", "ranks"

// AliasAttribute names the result that takes over a parameter's buffer.
const AliasAttribute = "tf.aliasing_output"

// Placement says how an array lies across the ranks.
type Placement bool

const (
	// Replicated arrays are whole on every rank.
	Replicated Placement = false
	// Sharded arrays are cut along their first axis, whose length the ranks must divide.
	Sharded Placement = true
)

// Target is what a program will run on.
type Target struct {
	OnCard         bool
	Ranks, Devices int
}

// Trace is a program being built. Like GoMLX, its methods panic on a malformed graph.
type Trace struct {
	*graph.Graph
	Target
	backend   *recordingBackend
	mesh      *distributed.DeviceMesh // nil on one device
	functions int
	kernels   map[string]string // function name → the text that replaces it
	gradients map[*graph.Node]func(dy ...*graph.Node) []*graph.Node
}

// recordingBackend remembers the builder that GoMLX asks it for.
type recordingBackend struct {
	backends.Backend
	builder backends.Builder
}

func (b *recordingBackend) Builder(name string) backends.Builder {
	b.builder = b.Backend.Builder(name)
	return b.builder
}

// main is the StableHLO function being written. GoMLX keeps it private, and we need its
// text before the compiler has it: to key the cache, to add kernels and to alias buffers.
func (b *recordingBackend) main() *stablehlo.Function {
	field := reflect.ValueOf(b.builder.Main()).Elem().FieldByName("fn")
	if !field.IsValid() || field.Type() != reflect.TypeFor[*stablehlo.Function]() {
		panic("this release of GoMLX does not keep its StableHLO function where v0.27 does")
	}
	return (*stablehlo.Function)(field.UnsafePointer())
}

// New starts a program, which must be closed.
func New(backend backends.Backend, name string, target Target) *Trace {
	registerGradients()
	t := &Trace{
		Target: target, backend: &recordingBackend{Backend: backend},
		kernels: map[string]string{}, gradients: map[*graph.Node]func(dy ...*graph.Node) []*graph.Node{},
	}
	title, _, _ := strings.Cut(name, " ") // the rest only tells variants apart
	t.Graph = graph.NewGraph(t.backend, title)
	if t.Devices > 1 {
		t.mesh = must(distributed.NewDeviceMesh([]int{t.Devices}, []string{meshAxis}))
		t.mesh.SetName(meshName)
		check(t.SetAutoSharding(t.mesh))
	}
	traces.Store(t.Graph, t)
	return t
}

// Close frees the graph.
func (t *Trace) Close() {
	traces.Delete(t.Graph)
	t.Finalize()
}

// Input adds a parameter.
func (t *Trace) Input(shape shapes.Shape, placement Placement) *graph.Node {
	return graph.ShardedParameter(t.Graph, fmt.Sprint("in", t.NumParameters()), shape, t.sharding(placement))
}

func (t *Trace) sharding(placement Placement) *distributed.ShardingSpec {
	switch {
	case t.mesh == nil:
		return nil
	case placement == Sharded:
		return must(distributed.BuildSpec(t.mesh).S(meshAxis).Done())
	default:
		return distributed.NewReplicatedShardingSpec(t.mesh)
	}
}

// Finish gives the program's text and its results' shapes. The first `updates` results take over the buffers of the last parameters.
func (t *Trace) Finish(results []*graph.Node, placements []Placement, updates int) (text []byte, resultShapes []shapes.Shape) {
	var shardings []*distributed.ShardingSpec
	for i, result := range results {
		resultShapes = append(resultShapes, result.Shape())
		if t.mesh != nil {
			shardings = append(shardings, t.sharding(placements[i]))
		}
	}
	t.CurrentFunc().Return(results, shardings)

	main := t.backend.main()
	for i, parameter := range main.Inputs[len(main.Inputs)-updates:] {
		if parameter.Attributes == nil {
			parameter.Attributes = map[string]any{}
		}
		parameter.Attributes[AliasAttribute] = int32(i)
	}
	text = must(main.Builder.Build())
	for name, definition := range t.kernels {
		start := bytes.Index(text, []byte("func.func @"+name+"("))
		const closing = "\n" + stablehlo.IndentationStep + "}"
		end := start + bytes.Index(text[start:], []byte(closing)) + len(closing)
		text = slices.Replace(text, start, end, []byte(definition)...)
	}
	return text, resultShapes
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
