package data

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

	"github.com/trainspec/trainspec/runtime/internal/dataset/hub"
)

// emitRow takes a row, its line or 0, and its size. It returns false when it wants no more.
type emitRow func(line, bytes int, decode func() (object, error)) bool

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

func fileTypeList() string {
	var extensions []string
	for _, t := range fileTypes {
		extensions = append(extensions, t.extension)
	}
	last := len(extensions) - 1
	return strings.Join(extensions[:last], ", ") + " or " + extensions[last]
}

// readFile reads the file at local, which messages call name.
func readFile(local, name string) records {
	return recordsFrom(func(emit func(record) bool) error {
		if fileTypeOf(name) < 0 {
			return fmt.Errorf("%s is not a %s file, plain or as %s", name, fileTypeList(), strings.Join(compressedExtensions, ", "))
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
		err = fileTypes[fileTypeOf(name)].read(file, func(line, bytes int, decode func() (object, error)) bool {
			row++
			return emit(record{place{name, row, line}, bytes, decode})
		})
		if errors.Is(err, encoding.ErrInvalidUTF8) {
			err = errors.New("the text is not UTF-8; save the file as UTF-8")
		}
		if err != nil {
			return place{file: name, row: row + 1}.wrap(err)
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
		return read(text, start, func(line, bytes int, decode func() (object, error)) bool {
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
