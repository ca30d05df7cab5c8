// Package files reads a file of JSON, CSV, text, Parquet or Arrow into rows, however it is compressed.
package files

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/dataset/hub"
	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

// emitRow takes a row, its line or 0, and its size. It returns false when it wants no more.
type emitRow func(line, bytes int, decode func() (ordered.Map, error)) bool

type fileType struct {
	extension string
	read      func(file *os.File, emit emitRow) error
}

// fileTypes are in order of preference.
var fileTypes = []fileType{
	{".parquet", readParquet}, {".arrow", readArrow}, {".jsonl", asText(readJSONLines)}, {".ndjson", asText(readJSONLines)},
	{".json", asText(readJSON)}, {".csv", asText(readCSV)}, {".tsv", asText(readCSV)}, {".txt", asText(readTextLines)},
}

// fileTypeOf is an index into fileTypes, or -1.
func fileTypeOf(name string) int {
	name = strings.ToLower(name)
	if slices.Contains(compressedExtensions, path.Ext(name)) {
		name = strings.TrimSuffix(name, path.Ext(name))
	}
	return slices.IndexFunc(fileTypes, func(t fileType) bool { return path.Ext(name) == t.extension })
}

// IsReadable goes by a file's name.
func IsReadable(name string) bool { return fileTypeOf(name) >= 0 }

// TypeList names the readable types in an error.
func TypeList() string {
	extensions := lists.Map(fileTypes, func(t fileType) string { return t.extension })
	last := len(extensions) - 1
	return strings.Join(extensions[:last], ", ") + " or " + extensions[last]
}

// Read reads the file at local, which messages call name.
func Read(local, name string) Records {
	return RecordsFrom(func(emit func(Record) bool) error {
		if fileTypeOf(name) < 0 {
			return fmt.Errorf("%s is not a %s file, plain or as %s", name, TypeList(), strings.Join(compressedExtensions, ", "))
		}
		if err := hub.RefusePointer(local, name); err != nil {
			return err
		}
		file, err := os.Open(local)
		if err != nil {
			return err
		}
		defer file.Close()
		row := 0
		err = fileTypes[fileTypeOf(name)].read(file, func(line, bytes int, decode func() (ordered.Map, error)) bool {
			row++
			return emit(Record{Place{name, row, line}, bytes, decode})
		})
		if errors.Is(err, encoding.ErrInvalidUTF8) {
			err = errors.New("the text is not UTF-8; save the file as UTF-8")
		}
		if err != nil {
			return Place{File: name, Row: row + 1}.Wrap(err)
		}
		return nil
	})
}

// asText gives read a file's text, unpacked, as UTF-8 or as its byte order mark says, and the start of that text.
func asText(read func(text io.Reader, start []byte, emit emitRow) error) func(*os.File, emitRow) error {
	return func(file *os.File, emit emitRow) error {
		unpacked, err := unpack(file)
		if err != nil {
			return err
		}
		defer unpacked.Close()
		limited := &rowLimit{Reader: transform.NewReader(unpacked, unicode.BOMOverride(encoding.UTF8Validator))}
		text := bufio.NewReaderSize(limited, readAhead)
		start, _ := text.Peek(readAhead) // an error comes again when it is reached
		return read(text, start, func(line, bytes int, decode func() (ordered.Map, error)) bool {
			limited.taken = 0
			return emit(line, bytes, decode)
		})
	}
}

const (
	maxRowBytes = 64 << 20
	readAhead   = 64 << 10
)

var errRowTooLong = fmt.Errorf("the row is longer than %d MiB", maxRowBytes>>20)

// rowLimit bounds the text that may be read from one row to the next, however small it was packed. It keeps to its first error.
type rowLimit struct {
	io.Reader
	taken int
	err   error
}

func (r *rowLimit) Read(buffer []byte) (n int, err error) {
	if r.err == nil && r.taken > maxRowBytes+readAhead {
		r.err = errRowTooLong
	}
	if r.err == nil {
		n, r.err = r.Reader.Read(buffer[:min(len(buffer), readAhead)])
		r.taken += n
	}
	return n, r.err
}

// OfCommonestType parts sorted names into those of the commonest type and the rest.
// It ranks files that cannot be read just above plain text, which beside them is seldom the data.
func OfCommonestType(names []string) (common, others []string) {
	last := len(fileTypes) - 1
	byType := make([][]string, last+2)
	for _, name := range names {
		rank := fileTypeOf(name)
		switch rank {
		case -1:
			rank = last
		case last:
			rank++
		}
		byType[rank] = append(byType[rank], name)
	}
	if slices.ContainsFunc(byType[:last], func(files []string) bool { return files != nil }) {
		others, byType[last] = byType[last], nil
	}
	slices.SortStableFunc(byType, func(a, b []string) int { return len(b) - len(a) })
	// A file beside its own compressed copy is read once.
	for _, name := range byType[0] {
		plain := strings.TrimSuffix(name, path.Ext(name))
		if _, found := slices.BinarySearch(byType[0], plain); found {
			others = append(others, name)
		} else {
			common = append(common, name)
		}
	}
	return common, append(others, slices.Concat(byType[1:]...)...)
}
