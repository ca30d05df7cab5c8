package tensorboard

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Values of TensorFlow's DataType.
const (
	typeFloat  = 1
	typeDouble = 2
	typeInt32  = 3
	typeInt64  = 9
)

// statusStart is the status of the SessionLog that a writer's purge_step leaves.
const statusStart = 1

// Scalar is one logged number.
type Scalar struct {
	Tag   string
	Step  int
	Value float64
}

// Read returns an event file's scalars in the order they were written, and passes over its other
// summaries. A last record that is cut short, as a running or killed trainer leaves it, is no error.
// purgedFrom is the lowest purge_step, from which the file takes back what earlier files hold, or else math.MaxInt.
func Read(r io.Reader) (scalars []Scalar, purgedFrom int, err error) {
	var buffer bytes.Buffer
	records := bufio.NewReader(r)
	for n, purgedFrom := 1, math.MaxInt; ; n++ {
		payload, err := readRecord(records, &buffer)
		if errors.Is(err, io.EOF) {
			return scalars, purgedFrom, nil
		}
		var event message
		if err == nil {
			event, err = parseMessage(payload)
		}
		if err == nil {
			scalars, err = appendScalars(scalars, event)
		}
		if err != nil {
			return nil, purgedFrom, fmt.Errorf("record %d is not a TensorBoard event: %w", n, err)
		}
		if session, _ := parseMessage(event.bytes(eventSessionLog)); session.integer(sessionStatus) == statusStart {
			step := int(event.integer(eventStep))
			scalars, purgedFrom = slices.DeleteFunc(scalars, func(s Scalar) bool { return s.Step >= step }), min(purgedFrom, step)
		}
	}
}

func appendScalars(scalars []Scalar, event message) ([]Scalar, error) {
	summary, err := parseMessage(event.bytes(eventSummary))
	if err != nil {
		return nil, err
	}
	for _, encoded := range summary[summaryValue] {
		entry, err := parseMessage(encoded)
		if err != nil {
			return nil, err
		}
		tensor, err := parseMessage(entry.bytes(valueTensor))
		if err != nil {
			return nil, err
		}
		value, ok := littleEndian[float32](entry.bytes(valueSimple))
		if !ok {
			value, ok = soleElement(tensor)
		}
		if ok {
			scalars = append(scalars, Scalar{string(entry.bytes(valueTag)), int(event.integer(eventStep)), value})
		}
	}
	return scalars, nil
}

// soleElement reads a numeric tensor of one element, whether that is stored raw or in its type's list.
func soleElement(tensor message) (float64, bool) {
	raw := tensor.bytes(tensorContent)
	list := func(number protowire.Number) []byte { return bytes.Join(tensor[number], nil) }
	switch dataType := tensor.integer(tensorType); {
	case dataType == typeFloat:
		return littleEndian[float32](append(list(tensorFloats), raw...))
	case dataType == typeDouble:
		return littleEndian[float64](append(list(tensorDoubles), raw...))
	case dataType == typeInt32 && raw != nil:
		return littleEndian[int32](raw)
	case dataType == typeInt64 && raw != nil:
		return littleEndian[int64](raw)
	case dataType == typeInt32 || dataType == typeInt64:
		encoded := append(list(tensorInts), list(tensorInt64s)...)
		value, size := protowire.ConsumeVarint(encoded)
		return float64(int64(value)), size == len(encoded)
	}
	return 0, false
}

// littleEndian decodes data if it holds exactly one T.
func littleEndian[T float32 | float64 | int32 | int64](data []byte) (float64, bool) {
	var value T
	size, err := binary.Decode(data, binary.LittleEndian, &value)
	return float64(value), err == nil && size == len(data)
}
