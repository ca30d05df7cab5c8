package files

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow bounds the memory that a file's header can ask for.
const maxZstdWindow = 1 << 28

var compressedExtensions = []string{".gz", ".zst", ".zstd", ".bz2"}

// unpack goes by a file's first bytes, since browsers unpack downloads and keep their names.
func unpack(file io.Reader) (io.ReadCloser, error) {
	packed := bufio.NewReader(file)
	switch start, _ := packed.Peek(10); {
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		unpacked, err := gzip.NewReader(packed)
		return unpacking{unpacked}, damaged(err)
	case bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")), bytes.HasPrefix(start, []byte("\x50\x2a\x4d\x18")): // pzstd starts with the second
		unpacked, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return unpacking{unpacked.IOReadCloser()}, nil
	case bytes.HasPrefix(start, []byte("BZh")) && bytes.HasSuffix(start, []byte("1AY&SY")):
		return unpacking{io.NopCloser(bzip2.NewReader(packed))}, nil
	}
	return io.NopCloser(packed), nil
}

// unpacking says that an error is the compression's, and not the rows'.
type unpacking struct{ io.ReadCloser }

func (u unpacking) Read(buffer []byte) (int, error) {
	n, err := u.ReadCloser.Read(buffer)
	return n, damaged(err)
}

// unpackError hides its cause, so that a file that is cut short is not taken for one that has ended.
type unpackError string

func (e unpackError) Error() string { return "the compressed file cannot be unpacked: " + string(e) }

func damaged(err error) error {
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return unpackError("it is cut short")
	case errors.Is(err, zstd.ErrWindowSizeExceeded):
		return unpackError(fmt.Sprintf("its window is over %d MiB; pack it again without --long", maxZstdWindow>>20))
	}
	return unpackError(err.Error())
}
