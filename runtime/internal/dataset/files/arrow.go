package files

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

const (
	// arrowFileMagic starts Arrow's file format, in which a stream follows. datasets saves the bare stream.
	arrowFileMagic = "ARROW1\x00\x00"
	maxArrowBuffer = 1 << 30
)

// boundedAllocator refuses the sizes that a damaged file asks for, in the only way that its interface allows.
type boundedAllocator struct{ memory.GoAllocator }

func (a *boundedAllocator) Allocate(size int) []byte { return a.Reallocate(size, nil) }

func (a *boundedAllocator) Reallocate(size int, old []byte) []byte {
	if size > maxArrowBuffer {
		panic(fmt.Sprintf("a batch of rows is larger than %d MiB", maxArrowBuffer>>20))
	}
	return a.GoAllocator.Reallocate(size, old)
}

func readArrow(file *os.File, emit emitRow) error {
	if err := emitArrowRows(file, emit); err != nil {
		return fmt.Errorf("invalid Arrow: %w", err)
	}
	return nil
}

func emitArrowRows(file *os.File, emit emitRow) (err error) {
	defer catchPanic(&err)
	unpacked, err := unpack(file)
	if err != nil {
		return err
	}
	defer unpacked.Close()
	stream := bufio.NewReader(unpacked)
	if start, _ := stream.Peek(len(arrowFileMagic)); string(start) == arrowFileMagic {
		_, _ = stream.Discard(len(start)) // they are buffered
	}
	batches, err := ipc.NewReader(stream, ipc.WithAllocator(&boundedAllocator{}), ipc.WithBodySizeLimit(maxArrowBuffer))
	if err != nil {
		return err
	}
	for batches.Next() {
		batch := batches.RecordBatch()
		batch.Retain() // its rows are decoded later, and the collector frees it
		bytes := 0
		for _, column := range batch.Columns() {
			bytes += int(column.Data().SizeInBytes())
		}
		for i := range int(batch.NumRows()) {
			if !emit(0, bytes/int(batch.NumRows()), arrowRow(batch, i)) {
				return nil
			}
		}
	}
	return batches.Err()
}

func arrowRow(batch arrow.RecordBatch, i int) func() (ordered.Map, error) {
	return func() (row ordered.Map, err error) {
		defer catchPanic(&err)
		for n, column := range batch.Columns() {
			row = append(row, ordered.Item{Key: batch.ColumnName(n), Value: arrowField(batch.Schema().Field(n), column, i)})
		}
		return row, nil
	}
}

func arrowField(field arrow.Field, column arrow.Array, i int) any {
	value := arrowValue(column, i)
	extension, _ := field.Metadata.GetValue(ipc.ExtensionTypeKeyName)
	if text, ok := value.(string); ok && extension == "arrow.json" {
		return jsonOrText([]byte(text))
	}
	return value
}

func arrowValue(column arrow.Array, i int) any {
	if column.IsNull(i) {
		return nil
	}
	switch column := column.(type) {
	case *array.Dictionary:
		return arrowValue(column.Dictionary(), column.GetValueIndex(i))
	case *array.Struct:
		o := ordered.Map{}
		for n, field := range column.DataType().(*arrow.StructType).Fields() {
			o = append(o, ordered.Item{Key: field.Name, Value: arrowField(field, column.Field(n), i)})
		}
		return withoutNulls(o)
	case array.ListLike:
		start, end := column.ValueOffsets(i)
		if end-start > maxRowBytes {
			panic(errRowTooLong)
		}
		items, element := []any{}, column.DataType().(arrow.ListLikeType).ElemField()
		for n := start; n < end; n++ {
			items = append(items, arrowField(element, column.ListValues(), int(n)))
		}
		return items
	}
	value := ordered.FromScalar(column.GetOneForMarshal(i))
	if text, ok := value.(string); ok {
		return strings.Clone(text) // it lies in the batch's memory
	}
	return value
}
