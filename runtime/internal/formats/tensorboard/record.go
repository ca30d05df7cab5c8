// Package tensorboard writes and reads the scalars of TensorBoard event files.
package tensorboard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"math/bits"
)

// An event file is a series of TFRecords: a length, its checksum, a payload, and its checksum.
const (
	lengthSize   = 8
	checksumSize = 4
)

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errChecksum = errors.New("its checksum is wrong")
)

// checksum is TFRecord's masked CRC-32C.
func checksum(data []byte) uint32 {
	return bits.RotateLeft32(crc32.Checksum(data, castagnoli), -15) + 0xa282ead8
}

func record(payload []byte) []byte {
	b := binary.LittleEndian.AppendUint64(nil, uint64(len(payload)))
	b = binary.LittleEndian.AppendUint32(b, checksum(b))
	return binary.LittleEndian.AppendUint32(append(b, payload...), checksum(payload))
}

// readRecord returns a payload that lives in buffer. It gives io.EOF for a record that is not all there.
func readRecord(r io.Reader, buffer *bytes.Buffer) ([]byte, error) {
	length, err := readChecked(r, buffer, lengthSize)
	if err != nil {
		return nil, err
	}
	return readChecked(r, buffer, binary.LittleEndian.Uint64(length))
}

// readChecked grows buffer only as bytes arrive, so a false length costs no memory.
func readChecked(r io.Reader, buffer *bytes.Buffer, size uint64) ([]byte, error) {
	buffer.Reset()
	if _, err := io.CopyN(buffer, r, int64(min(size, math.MaxInt64-checksumSize)+checksumSize)); err != nil {
		return nil, err
	}
	data, sum := buffer.Bytes()[:size], buffer.Bytes()[size:]
	if binary.LittleEndian.Uint32(sum) != checksum(data) {
		return nil, errChecksum
	}
	return data, nil
}
