//go:build linux && amd64

package sandbox

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/intercept"
	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/overlay"
)

// Offsets within the kernel's struct linux_dirent64, which starts with the inode and a position.
const (
	lengthOffset = 16
	kindOffset   = 18
	nameOffset   = 19
	// kindShift turns the kind in a file's mode into that of a listing.
	kindShift = 12
)

type openFolder struct {
	process    int
	descriptor int32
}

// listing holds what is to follow once the kernel has listed a real folder to its end.
type listing struct {
	folder string
	added  []overlay.Item
}

// list lets the kernel list the real folder, so that a long one costs no memory, and corrects each part on its way.
func list(s *supervisor, c *call) verdict {
	folder, err := s.resolve(c, descriptor)
	if err != nil || !folder.ListsOtherwise() {
		return verdict{}
	}
	return intercept.Amend(func(size int64) (int64, bool) {
		if size < 0 {
			return size, false
		}
		key := openFolder{processOf(c.Thread), int32(c.Args[0])}
		var records []byte
		if size > 0 {
			changed, added := s.view.Corrections(folder.Entry)
			s.listings[key], records = &listing{folder.Real, added}, make([]byte, size)
			err = c.Read(c.Args[1], records)
			records = correct(records, changed)
		} else if rest := s.listings[key]; rest != nil && rest.folder == folder.Real {
			records = rest.take(int(uint32(c.Args[2])))
		}
		if err != nil || c.Write(c.Args[1], records) != nil {
			return -int64(unix.EFAULT), false
		}
		// No records would mean the end.
		return int64(len(records)), size > 0 && len(records) == 0
	})
}

func correct(records []byte, changed map[string]overlay.Item) (corrected []byte) {
	for len(records) > nameOffset {
		length := int(binary.NativeEndian.Uint16(records[lengthOffset:]))
		if length <= nameOffset || length > len(records) {
			break // another thread has written over it
		}
		record := records[:length]
		item, isChanged := changed[unix.ByteSliceToString(record[nameOffset:])]
		if isChanged {
			describe(record, item)
		}
		if records = records[length:]; !isChanged || item.Kind != 0 {
			corrected = append(corrected, record...)
		}
	}
	return corrected
}

func describe(record []byte, item overlay.Item) {
	binary.NativeEndian.PutUint64(record, item.Inode)
	record[kindOffset] = byte(item.Kind >> kindShift)
}

// take gives as many of the added items as fit.
func (l *listing) take(room int) (records []byte) {
	for ; len(l.added) > 0; l.added = l.added[1:] {
		record := make([]byte, (nameOffset+len(l.added[0].Name)+8)&^7)
		if len(records)+len(record) > room {
			break
		}
		describe(record, l.added[0])
		binary.NativeEndian.PutUint64(record[8:], math.MaxInt64)
		binary.NativeEndian.PutUint16(record[lengthOffset:], uint16(len(record)))
		copy(record[nameOffset:], l.added[0].Name)
		records = append(records, record...)
	}
	return records
}

var processLine = regexp.MustCompile(`\nTgid:\s*(\d+)`)

// processOf is 0 for a thread that has ended.
func processOf(thread int) (process int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	if match := processLine.FindSubmatch(status); match != nil {
		process, _ = strconv.Atoi(string(match[1]))
	}
	return process
}
