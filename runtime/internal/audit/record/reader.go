package record

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"
)

// MaxBytes bounds the files of one recording together.
const MaxBytes = 2 << 30

// Reader follows a recording's directory while it grows.
type Reader struct {
	files     fs.FS
	processes map[string]*Process
	offsets   map[string]int64
}

// NewReader reads the files named *.jsonl.
func NewReader(files fs.FS) *Reader {
	return &Reader{files: files, processes: map[string]*Process{}, offsets: map[string]int64{}}
}

// Open reads a recording that is complete.
func Open(dir string) ([]*Process, error) { return NewReader(os.DirFS(dir)).Read() }

// OpenFile reads one process's file, which is complete.
func OpenFile(path string) (*Process, error) {
	r, name := NewReader(os.DirFS(filepath.Dir(path))), filepath.Base(path)
	if err := r.readFile(name, MaxBytes); err != nil || r.processes[name] == nil {
		return nil, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	return r.processes[name], nil
}

// Read takes in the whole lines that are new, and returns the processes in the order in which they started.
func (r *Reader) Read() ([]*Process, error) {
	names, err := fs.Glob(r.files, "*.jsonl")
	if err != nil {
		return nil, err
	}
	var total int64
	for _, name := range names {
		info, err := fs.Stat(r.files, name)
		switch {
		case err != nil:
			return nil, err
		case !info.Mode().IsRegular():
			return nil, fmt.Errorf("the recording %s is no plain file", name)
		}
		if total += info.Size(); total > MaxBytes {
			return nil, fmt.Errorf("the recording is over its limit of %s; watch fewer steps", humanize.IBytes(MaxBytes))
		}
		if err := r.readFile(name, info.Size()); err != nil {
			return nil, fmt.Errorf("the recording %s cannot be read: %w", name, err)
		}
	}
	var processes []*Process
	for _, name := range slices.Sorted(maps.Keys(r.processes)) {
		processes = append(processes, r.processes[name])
	}
	return processes, nil
}

func (r *Reader) readFile(name string, size int64) error {
	if size <= r.offsets[name] {
		return nil
	}
	file, err := r.files.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	content, ok := file.(io.ReaderAt)
	if !ok {
		return errors.ErrUnsupported
	}
	lines := bufio.NewReader(io.NewSectionReader(content, r.offsets[name], size-r.offsets[name]))
	for {
		text, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // the rest is still being written, or its process was killed
		}
		if err == nil {
			err = r.take(name, text)
		}
		if err != nil {
			return fmt.Errorf("at byte %d: %w", r.offsets[name], err)
		}
		r.offsets[name] += int64(len(text))
	}
}

func (r *Reader) take(name string, text []byte) error {
	p, known := r.processes[name]
	if !known {
		p = newProcess()
		r.processes[name] = p
	}
	record, err := p.decode(text)
	if _, isHeader := record.(*Header); err != nil || isHeader == known {
		return cmp.Or(err, errors.New("its header must come first, and only there"))
	}
	return p.add(record)
}
