package files

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/parquet-go/parquet-go"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

func readParquet(file *os.File, emit emitRow) error {
	if err := emitParquetRows(file, emit); err != nil {
		return fmt.Errorf("invalid Parquet: %w", err)
	}
	return nil
}

func emitParquetRows(file *os.File, emit emitRow) (err error) {
	defer catchPanic(&err)
	info, err := file.Stat()
	if err != nil {
		return err
	}
	table, err := parquet.OpenFile(file, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return err
	}
	reader := parquet.NewReader(table)
	defer reader.Close()
	schema := parquet.NewSchema("", rawNode{table.Schema()})
	rows := make([]parquet.Row, 64)
	for {
		n, err := reader.ReadRows(rows)
		for _, row := range rows[:n] {
			if !emit(0, sizeOf(row), parquetRow(schema, table.Schema(), row.Clone())) {
				return nil
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func sizeOf(row parquet.Row) (bytes int) {
	for _, value := range row {
		if bytes += 8; value.Kind() == parquet.ByteArray {
			bytes += len(value.ByteArray())
		}
	}
	return bytes
}

func parquetRow(raw, schema *parquet.Schema, values parquet.Row) func() (ordered.Map, error) {
	return func() (_ ordered.Map, err error) {
		defer catchPanic(&err)
		row := map[string]any{}
		err = raw.Reconstruct(&row, values)
		return parquetGroup(row, schema), err
	}
}

// parquetGroup puts a group's fields back into the schema's order.
func parquetGroup(group map[string]any, node parquet.Node) ordered.Map {
	o := make(ordered.Map, 0, len(group))
	for _, field := range node.Fields() {
		o = append(o, ordered.Item{Key: field.Name(), Value: parquetValue(group[field.Name()], field)})
	}
	return o
}

func parquetValue(value any, node parquet.Node) any {
	switch value := value.(type) {
	case map[string]any:
		if node.Leaf() || len(node.Fields()) == 1 && node.Type().String() == "MAP" {
			return ordered.FromPlain(value)
		}
		return withoutNulls(parquetGroup(value, node))
	case []any:
		if !node.Leaf() && node.Type().String() == "LIST" {
			if node = node.Fields()[0]; len(node.Fields()) == 1 {
				node = node.Fields()[0]
			}
		}
		return lists.Map(value, func(item any) any { return parquetValue(item, node) })
	case string:
		if isJSONLeaf(node) {
			return jsonOrText([]byte(value))
		}
	}
	return ordered.FromScalar(value)
}

func isJSONLeaf(node parquet.Node) bool { return node.Leaf() && node.Type().String() == "JSON" }

// rawNode shows JSON cells as text, since the library would parse them into maps that lose the order of their keys.
type rawNode struct{ parquet.Node }

func (n rawNode) Type() parquet.Type {
	if isJSONLeaf(n.Node) {
		return parquet.String().Type()
	}
	return n.Node.Type()
}

func (n rawNode) Fields() (fields []parquet.Field) {
	for _, field := range n.Node.Fields() {
		fields = append(fields, rawField{field})
	}
	return fields
}

type rawField struct{ parquet.Field }

func (f rawField) Type() parquet.Type      { return rawNode{f.Field}.Type() }
func (f rawField) Fields() []parquet.Field { return rawNode{f.Field}.Fields() }
