package device

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
	"github.com/trainspec/trainspec/runtime/job"
)

var cpu = sync.OnceValues(func() (*Device, error) { return Find(context.Background(), CPU, nil) })

func newSession(t *testing.T, ranks int) *Session {
	t.Helper()
	s := must(must(cpu()).NewSession(ranks, 0))
	t.Cleanup(s.Close)
	return s
}

func upload(s *Session, values []float32, dimensions ...int) *Array {
	return s.Upload(shapes.Make(dtypes.Float32, dimensions...), Sharded, tensor.Bytes(values))
}

func TestAProductsGradientIsTwoProducts(t *testing.T) {
	s := newSession(t, 1)
	a, b, dy := upload(s, []float32{1, 2, 3, 4, 5, 6}, 2, 3), upload(s, []float32{1, 0, -1}, 1, 3), upload(s, []float32{10, 100}, 1, 2)
	gradients := s.Run(Call{Name: "gradient", Inputs: []*Array{a, b, dy}, Build: func(t *tracing.Trace, in, _ []*graph.Node) (outputs, _ []*graph.Node) {
		return t.Backpropagate([]*graph.Node{t.Contract("ri,oi->or", in[0], in[1], dtypes.Float32, dtypes.Float32)}, in[2:], in[:2]), nil
	}})
	for i, want := range [][]float32{{10, 0, -10, 100, 0, -100}, {410, 520, 630}} {
		if got := tensor.View[float32](s.Read(gradients[i])); !slices.Equal(got, want) {
			t.Errorf("gradient %d is %v, want %v (%v)", i, got, want, s.Err())
		}
	}
	var text []byte
	for _, p := range s.programs {
		text = p.text
	}
	if bytes.Count(text, []byte("dot_general")) != 3 || bytes.Contains(text, []byte("stablehlo.reduce")) {
		t.Errorf("want three products and no reduction:\n%s", text)
	}
}

// double reports whether its program had to be compiled.
func double(t *testing.T) (compiled bool) {
	s := newSession(t, 2)
	x := upload(s, []float32{1, 2, 3, 4}, 4)
	s.Run(Call{Name: "double", Updates: []*Array{x}, Build: func(_ *tracing.Trace, _, in []*graph.Node) (_, updated []*graph.Node) {
		return nil, []*graph.Node{graph.Add(in[0], in[0])}
	}})
	if got := tensor.View[float32](s.Read(x)); !slices.Equal(got, []float32{2, 4, 6, 8}) || s.BytesPerRank(x) != 8 {
		t.Fatalf("got %v, with %d bytes on a rank (%v)", got, s.BytesPerRank(x), s.Err())
	}
	for _, p := range s.programs {
		if stats := p.executable.OnDeviceMemoryUsageStats; stats.Aliases != 8 {
			t.Errorf("the update is not in place: %+v", stats)
		}
		compiled = p.stored
	}
	return compiled
}

func TestProgramsAreCachedAndDamagedOnesCompiledAgain(t *testing.T) {
	d := must(cpu())
	defer func(dir string) { d.cache.dir = dir }(d.cache.dir)
	d.cache.dir = t.TempDir()
	if !double(t) || double(t) {
		t.Fatal("want a compile, then none")
	}
	key := must(os.ReadDir(d.cache.dir))[0].Name()
	for name, damage := range map[string]func(){
		"cut short":         func() { check(os.Truncate(filepath.Join(d.cache.dir, key), 100)) },
		"not an executable": func() { d.cache.store(key, []byte("something else")) },
	} {
		if damage(); !double(t) || double(t) {
			t.Errorf("with an entry that is %s: want a compile, then none", name)
		}
	}
}

func TestTheCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	c := compileCache{dir: t.TempDir(), limit: 300}
	for i, key := range []string{"a", "b", "c"} {
		c.store(key, make([]byte, 100))
		check(os.Chtimes(filepath.Join(c.dir, key), time.Time{}, time.Unix(int64(i), 0)))
	}
	c.load("a")
	if c.trim(); c.load("a") == nil || c.load("b") != nil || c.load("c") == nil {
		t.Error("want only b dropped")
	}
}

func TestADryRunFindsWhatWillNotFit(t *testing.T) {
	s := newSession(t, 1)
	err := s.DryRun(func() { s.Write(s.Declare(shapes.Make(dtypes.Float32, 1<<40), Replicated), nil) })
	if err == nil || !strings.Contains(err.Error(), "needs at least 4.0 TiB") {
		t.Errorf("got %v", err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(err error) { must(0, err) }

func TestTheCacheTellsDeterministicProgramsApart(t *testing.T) {
	key := func(deterministic bool) string {
		s := &Session{Device: &Device{Device: job.Device{Kind: CUDA}}, Deterministic: deterministic}
		return s.cache.key([]byte("a program"), s.compileOptions(false))
	}
	if key(true) == key(false) {
		t.Error("both have one key")
	}
}
