package tensorboard

import (
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// Writer appends scalars to one event file. It keeps no buffer, so TensorBoard sees each at once.
type Writer struct {
	file *os.File
}

// Create starts a new event file in dir, which it makes if need be.
func Create(dir string) (*Writer, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, fmt.Sprintf("events.out.tfevents.%d.trainspec.*", time.Now().Unix()))
	if err != nil {
		return nil, err
	}
	w := &Writer{file}
	// CreateTemp's mode would hide the file from a TensorBoard that another user runs.
	if err := errors.Join(file.Chmod(0o644), w.event(0, eventFileVersion, []byte("brain.Event:2"))); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// Scalar records a value, as a float32 like PyTorch's writer.
func (w *Writer) Scalar(tag string, step int, value float64) error {
	entry := appendBytesField(nil, valueTag, []byte(tag))
	entry = protowire.AppendTag(entry, valueSimple, protowire.Fixed32Type)
	entry = protowire.AppendFixed32(entry, math.Float32bits(float32(value)))
	return w.event(step, eventSummary, appendBytesField(nil, summaryValue, entry))
}

// Close closes the event file.
func (w *Writer) Close() error { return w.file.Close() }

func (w *Writer) event(step int, field protowire.Number, content []byte) error {
	event := protowire.AppendTag(nil, eventWallTime, protowire.Fixed64Type)
	event = protowire.AppendFixed64(event, math.Float64bits(float64(time.Now().UnixMicro())/1e6))
	event = protowire.AppendTag(event, eventStep, protowire.VarintType)
	event = protowire.AppendVarint(event, uint64(step))
	_, err := w.file.Write(record(appendBytesField(event, field, content)))
	return err
}
