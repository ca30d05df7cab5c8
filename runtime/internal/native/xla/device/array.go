package device

import (
	"github.com/gomlx/go-xla/pkg/pjrt"
	"github.com/gomlx/gomlx/backends/xla"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

// Placement says how an array lies across the ranks.
type Placement = tracing.Placement

// The placements.
const (
	Replicated = tracing.Replicated
	Sharded    = tracing.Sharded
)

// Array is a tensor on the session's devices. Go's collector does not see its memory: free it.
type Array struct {
	Shape     shapes.Shape
	Placement Placement
	buffers   []*pjrt.Buffer // one for each device, once it has contents
}

// Declare reserves an array that has no contents yet.
func (s *Session) Declare(shape shapes.Shape, placement Placement) *Array {
	a := &Array{Shape: shape, Placement: placement}
	s.arrays[a] = struct{}{}
	s.live += int64(s.localShape(a).Memory())
	return a
}

// localShape is the part of an array that each device holds.
func (s *Session) localShape(a *Array) shapes.Shape {
	if a.Placement == Replicated {
		return a.Shape
	}
	local := a.Shape.Clone()
	local.Dimensions[0] /= s.Devices
	return local
}

// Upload makes an array from row-major bytes.
func (s *Session) Upload(shape shapes.Shape, placement Placement, data []byte) *Array {
	a := s.Declare(shape, placement)
	s.Write(a, data)
	return a
}

// Write replaces an array's contents.
func (s *Session) Write(a *Array, data []byte) {
	if s.need(0); s.idle() {
		return
	}
	a.destroyBuffers()
	local := s.localShape(a)
	for device := range s.Devices {
		buffer, err := s.client.pjrt.BufferFromHost().
			FromRawData(s.localBytes(a, data, device), xla.DTypeToXLA(local.DType), local.Dimensions).
			ToDeviceNum(device).Done()
		if err != nil {
			s.fail("copying to the device", err)
			return
		}
		a.buffers = append(a.buffers, buffer)
	}
}

func (s *Session) localBytes(a *Array, data []byte, device int) []byte {
	if a.Placement == Replicated {
		return data
	}
	size := len(data) / s.Devices
	return data[device*size : (device+1)*size]
}

// Zero fills an array with zeros.
func (s *Session) Zero(a *Array) {
	if s.Kind == CPU && s.chain == nil {
		if !s.idle() {
			s.Write(a, make([]byte, a.Shape.Memory()))
		}
		return
	}
	// On a card a program is far quicker than a copy, and only programs can be linked.
	a.destroyBuffers()
	s.launch(s.program(Call{Name: "zeros", Updates: []*Array{a}}, func(t *tracing.Trace) ([]byte, []shapes.Shape) {
		return t.Finish([]*graph.Node{graph.Zeros(t.Graph, a.Shape)}, []Placement{a.Placement}, 0)
	}), nil, nil, []*Array{a})
}

// Read waits for an array and returns its row-major bytes: zeros if it has no contents.
func (s *Session) Read(a *Array) []byte {
	data := make([]byte, a.Shape.Memory())
	if s.idle() {
		return data
	}
	for device, buffer := range a.buffers {
		s.fail("running on the device", buffer.ToHost(s.localBytes(a, data, device)))
		if a.Placement == Replicated {
			break
		}
	}
	return data
}

// Peek is Read for an array that is read a part at a time. The bytes are shared, and must not be changed.
func (s *Session) Peek(a *Array) []byte {
	if s.idle() {
		return s.Read(a)
	}
	// An array gets new buffers whenever it changes, so what is remembered is never stale.
	data, ok := s.peeked.Get(a.buffers[0])
	if !ok {
		data = s.Read(a)
		s.peeked.Add(a.buffers[0], data)
	}
	return data
}

// BytesPerRank asks the device how much of an array one rank holds.
func (s *Session) BytesPerRank(a *Array) int64 {
	if s.idle() {
		return 0
	}
	size, err := a.buffers[0].Size()
	s.fail("measuring a buffer", err)
	if a.Placement == Sharded {
		size /= s.Ranks / s.Devices
	}
	return int64(size)
}

// Free releases arrays. Programs already launched on them still finish.
func (s *Session) Free(arrays ...*Array) {
	for _, a := range arrays {
		a.destroyBuffers()
		delete(s.arrays, a)
		s.live -= int64(s.localShape(a).Memory())
	}
}

func (a *Array) destroyBuffers() {
	for _, buffer := range a.buffers {
		_ = buffer.Destroy() // nothing is left to do about a failure
	}
	a.buffers = nil
}
