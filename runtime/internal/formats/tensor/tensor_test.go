package tensor

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
)

func TestBFloat16RoundsToNearestEven(t *testing.T) {
	// Between 1 and 2, neighbours are 1/128 apart.
	values := []float32{1 + 1./256, 1 + 3./256, 1 + 1.1/256, -1 - 1.9/256, math.MaxFloat32}
	want := []float32{1, 1 + 2./128, 1 + 1./128, -1 - 1./128, float32(math.Inf(1))}
	if got := Of(values, len(values)).As(dtypes.BFloat16).Floats(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func FuzzOpen(f *testing.F) {
	path := filepath.Join(f.TempDir(), "t.safetensors")
	value := Of([]float32{1, 2}, 2)
	if err := Write(path, map[string]Lazy{"w": {value.Shape, func() []byte { return value.Data }}}); err != nil {
		f.Fatal(err)
	}
	whole, _ := os.ReadFile(path)
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Fuzz(func(t *testing.T, content []byte) {
		if err := os.WriteFile(path, content, 0o666); err != nil {
			t.Fatal(err)
		}
		file, err := Open(path)
		if err != nil {
			return
		}
		defer file.Close()
		if got, err := file.Get("w", []int{2}); err == nil && len(got.Data) != int(got.Shape.Memory()) {
			t.Errorf("%d bytes for %s", len(got.Data), got.Shape)
		}
	})
}
