package data

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/parquet-go/parquet-go"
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
	rows := make([]parquet.Row, 64)
	for {
		n, err := reader.ReadRows(rows)
		for _, row := range rows[:n] {
			if !emit(0, parquetRow(table.Schema(), row.Clone())) {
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

func parquetRow(schema *parquet.Schema, values parquet.Row) func() (fields, error) {
	return func() (_ fields, err error) {
		defer catchPanic(&err)
		row := map[string]any{}
		err = schema.Reconstruct(&row, values)
		return row, err
	}
}
