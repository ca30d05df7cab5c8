package device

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

// aliasAttribute names the result that takes over a parameter's buffer.
const aliasAttribute = "tf.aliasing_output"

// Trace is a program being built. Like GoMLX, its methods panic on a malformed graph.
type Trace struct {
	*graph.Graph
	session   *Session
	backend   *recordingBackend
	mesh      *distributed.DeviceMesh // nil on one device
	functions int
	kernels   map[string]string // function name → the text that replaces it
	gradients map[*graph.Node]func(dy ...*graph.Node) []*graph.Node

	results []shapes.Shape
	text    []byte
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
	return (*stablehlo.Function)(reflect.ValueOf(b.builder.Main()).Elem().FieldByName("fn").UnsafePointer())
}

func (s *Session) newTrace(name string) *Trace {
	t := &Trace{
		session: s, backend: &recordingBackend{Backend: s.client.backend},
		kernels: map[string]string{}, gradients: map[*graph.Node]func(dy ...*graph.Node) []*graph.Node{},
	}
	title, _, _ := strings.Cut(name, " ") // the rest only tells variants apart
	t.Graph = graph.NewGraph(t.backend, title)
	if s.Devices > 1 {
		t.mesh = must(distributed.NewDeviceMesh([]int{s.Devices}, []string{meshAxis}))
		t.mesh.SetName(meshName)
		check(t.SetAutoSharding(t.mesh))
	}
	traces.Store(t.Graph, t)
	return t
}

func (t *Trace) close() {
	traces.Delete(t.Graph)
	t.Finalize()
}

func (t *Trace) parameters(arrays []*Array) []*graph.Node {
	nodes := make([]*graph.Node, len(arrays))
	for i, a := range arrays {
		nodes[i] = graph.ShardedParameter(t.Graph, fmt.Sprint("in", t.NumParameters()), a.Shape, t.sharding(a.Placement))
	}
	return nodes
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

// finish writes the program's text. The first `updates` results take over the buffers of the last parameters.
func (t *Trace) finish(results []*graph.Node, placements []Placement, updates int) {
	var shardings []*distributed.ShardingSpec
	for i, result := range results {
		t.results = append(t.results, result.Shape())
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
		parameter.Attributes[aliasAttribute] = int32(i)
	}
	t.text = must(main.Builder.Build())
	for name, definition := range t.kernels {
		start := bytes.Index(t.text, []byte("func.func @"+name+"("))
		const closing = "\n" + stablehlo.IndentationStep + "}"
		end := start + bytes.Index(t.text[start:], []byte(closing)) + len(closing)
		t.text = slices.Replace(t.text, start, end, []byte(definition)...)
	}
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
