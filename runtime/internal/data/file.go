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
)

// emitRow takes a row and its line, or 0. It returns false when it wants no more.
type emitRow func(line int, decode func() (fields, error)) bool

type fileType struct {
	extension string
	read      func(file *os.File, emit emitRow) error
}

// fileTypes are in order of preference.
var fileTypes = []fileType{{".parquet", readParquet}, {".jsonl", readJSONLines}, {".json", readJSON}, {".csv", readCSV}, {".txt", readTextLines}}

// fileTypeOf is an index into fileTypes, or -1.
func fileTypeOf(name string) int {
	return slices.IndexFunc(fileTypes, func(t fileType) bool { return strings.EqualFold(path.Ext(name), t.extension) })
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
			return fmt.Errorf("%s is not a %s file", name, fileTypeList())
		}
		file, err := os.Open(local)
		if err != nil {
			return err
		}
		defer file.Close()
		row := 0
		err = fileTypes[fileTypeOf(name)].read(file, func(line int, decode func() (fields, error)) bool {
			row++
			return emit(record{place{name, row, line}, decode})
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

// textOf reads a file as UTF-8, or as its byte order mark says.
func textOf(file io.Reader) *bufio.Reader {
	return bufio.NewReader(transform.NewReader(file, unicode.BOMOverride(encoding.UTF8Validator)))
}
