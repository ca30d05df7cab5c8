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
	"runtime"
	"slices"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"
)

// The files of one recording may together take MaxBytes, and maxBytesOfEach more for each process.
const (
	MaxBytes       = 2 << 30
	maxBytesOfEach = 16 << 20
)

// Reader follows a recording's directory while it grows.
type Reader struct {
	dir   fs.FS
	files map[string]*file
	pool  *samplePool
}

// file has been read up to offset. Its process is nil before that holds a line.
type file struct {
	process *Process
	offset  int64
}

// NewReader reads the files named *.jsonl.
func NewReader(dir fs.FS) *Reader {
	return &Reader{dir: dir, files: map[string]*file{}, pool: newSamplePool()}
}

// Open reads a recording that is complete.
func Open(dir string) ([]*Process, error) { return NewReader(os.DirFS(dir)).Read() }

// OpenFile reads one process's file, which is complete.
func OpenFile(path string) (*Process, error) {
	f := &file{}
	if err := NewReader(os.DirFS(filepath.Dir(path))).readOn(f, filepath.Base(path), MaxBytes); err != nil || f.process == nil {
		return nil, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	return f.process, nil
}

// Read takes in the whole lines that are new, and returns the processes in the order in which they started.
func (r *Reader) Read() (processes []*Process, err error) {
	sizes, err := r.sizes()
	if err != nil {
		return nil, err
	}
	var reading errgroup.Group
	reading.SetLimit(runtime.GOMAXPROCS(0))
	for name, size := range sizes {
		f := cmp.Or(r.files[name], &file{})
		if r.files[name] = f; size <= f.offset {
			continue
		}
		reading.Go(func() error {
			if err := r.readOn(f, name, size); err != nil {
				return fmt.Errorf("the recording %s cannot be read: %w", name, err)
			}
			return nil
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(r.files)) {
		if p := r.files[name].process; p != nil {
			processes = append(processes, p)
		}
	}
	return processes, nil
}

func (r *Reader) sizes() (map[string]int64, error) {
	names, err := fs.Glob(r.dir, "*.jsonl")
	sizes, total, limit := map[string]int64{}, int64(0), MaxBytes+int64(len(names))*maxBytesOfEach
	for _, name := range names {
		info, err := fs.Stat(r.dir, name)
		switch {
		case err != nil:
			return nil, err
		case !info.Mode().IsRegular():
			return nil, fmt.Errorf("the recording %s is no plain file", name)
		}
		if sizes[name], total = info.Size(), total+info.Size(); total > limit {
			return nil, fmt.Errorf("the recording is over its limit of %s; watch fewer steps", humanize.IBytes(uint64(limit)))
		}
	}
	return sizes, err
}

func (r *Reader) readOn(f *file, name string, size int64) error {
	opened, err := r.dir.Open(name)
	if err != nil {
		return err
	}
	defer opened.Close()
	content, ok := opened.(io.ReaderAt)
	if !ok {
		return errors.ErrUnsupported
	}
	lines := bufio.NewReaderSize(io.NewSectionReader(content, f.offset, size-f.offset), 1<<16)
	for {
		text, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // the rest is still being written, or its process was killed
		}
		if err == nil {
			err = f.take(text, r.pool)
		}
		if err != nil {
			return fmt.Errorf("at byte %d: %w", f.offset, err)
		}
		f.offset += int64(len(text))
	}
}

func (f *file) take(text []byte, pool *samplePool) error {
	isFirst := f.process == nil
	if isFirst {
		f.process = newProcess()
	}
	record, err := f.process.decode(text, pool)
	if _, isHeader := record.(*Header); err != nil || isHeader != isFirst {
		return cmp.Or(err, errors.New("its header must come first, and only there"))
	}
	return f.process.add(record)
}
