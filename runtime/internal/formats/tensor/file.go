package tensor

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/shapes"
	"github.com/nlpodyssey/safetensors"
	"golang.org/x/sys/unix"

	"github.com/trainspec/trainspec/internal/lists"
)

var fileTypes = map[dtypes.DType]safetensors.DType{
	dtypes.Float64: safetensors.F64, dtypes.Float32: safetensors.F32,
	dtypes.Float16: safetensors.F16, dtypes.BFloat16: safetensors.BF16, dtypes.Uint8: safetensors.U8, dtypes.Int32: safetensors.I32,
}

// File is a safetensors file, mapped into memory until it is closed.
type File struct {
	Path    string
	mapping []byte
	content safetensors.SafeTensors
}

// Open maps a file and checks its header against its length.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	mapping, err := syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	f := &File{Path: path, mapping: mapping}
	if f.content, err = safetensors.Deserialize(mapping); err != nil {
		f.Close()
		return nil, fmt.Errorf("%s is truncated, or is not a safetensors file (%w); fetch or write it again", path, err)
	}
	return f, nil
}

// Close invalidates the file's tensors.
func (f *File) Close() { _ = syscall.Munmap(f.mapping) }

// Release gives back the memory of what has been read. It is read again if it is needed again.
func (f *File) Release() { _ = unix.Madvise(f.mapping, unix.MADV_DONTNEED) }

// Names lists the file's tensors.
func (f *File) Names() []string { return f.content.Names() }

// Dimensions are those of the tensor of that name, or nil if there is none.
func (f *File) Dimensions(name string) []int {
	view, ok := f.content.Tensor(name)
	if !ok {
		return nil
	}
	return lists.Map(view.Shape(), func(length uint64) int { return int(length) })
}

// Get returns the tensor of that name, which must have the given dimensions.
func (f *File) Get(name string, dimensions []int) (Tensor, error) {
	view, ok := f.content.Tensor(name)
	if !ok {
		return Tensor{}, fmt.Errorf("%s has no tensor %q", f.Path, name)
	}
	if stored := f.Dimensions(name); !slices.Equal(stored, dimensions) {
		return Tensor{}, fmt.Errorf("%s: tensor %q has shape %v, but the model needs %v", f.Path, name, stored, dimensions)
	}
	for dtype, fileType := range fileTypes {
		if fileType == view.DType() {
			return Tensor{shapes.Make(dtype, dimensions...), view.Data()}, nil
		}
	}
	return Tensor{}, fmt.Errorf("%s: tensor %q has the unsupported type %s", f.Path, name, view.DType())
}

// Lazy is a tensor that is fetched only as it is written, so that a file can be larger than memory.
type Lazy struct {
	Shape shapes.Shape
	Fetch func() []byte
}

type lazyView struct{ lazy Lazy }

func (v lazyView) DType() safetensors.DType { return fileTypes[v.lazy.Shape.DType] }
func (v lazyView) Shape() []uint64 {
	return lists.Map(v.lazy.Shape.Dimensions, func(length int) uint64 { return uint64(length) })
}
func (v lazyView) Data() []byte    { return v.lazy.Fetch() }
func (v lazyView) DataLen() uint64 { return uint64(v.lazy.Shape.Memory()) }

// Write stores tensors in a new safetensors file.
func Write(path string, tensors map[string]Lazy) error {
	views := map[string]lazyView{}
	for name, t := range tensors {
		views[name] = lazyView{t}
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	// transformers looks for this mark.
	return errors.Join(safetensors.SerializeToWriter(views, map[string]string{"format": "pt"}, file), file.Close())
}
