//go:build linux && amd64

// Package intercept stops chosen system calls of a program and of all that it starts, and answers or rewrites them.
//
// It needs no privileges. A seccomp filter picks the calls, and ptrace carries out the verdicts. A stop under ptrace
// is slow, and Python makes some 50,000 calls that only look at files while it imports PyTorch. So such calls first
// meet a gate, seccomp's user notification, which is ten times quicker but cannot rewrite them.
package intercept

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Call is a system call that a thread waits in.
type Call struct {
	Thread int
	Number uintptr
	Args   [6]uint64
}

// Handler decides on calls, one at a time. It may be given the same call again, if its verdict was a Rewrite.
type Handler func(*Call) Verdict

// Verdict is what becomes of a call. The zero value lets it go on as it is.
type Verdict struct {
	answered bool
	result   int64
	edit     func(*Edit)
	after    func(result int64) (replaced int64, again bool)
}

// Answer gives the call a result in the kernel's place.
func Answer(result int) Verdict { return Verdict{answered: true, result: int64(result)} }

// Outcome is Answer with 0, or with the error's number.
func Outcome(err error) Verdict {
	if err == nil {
		return Answer(0)
	}
	number, ok := errors.AsType[unix.Errno](err)
	if !ok {
		number = unix.EIO
	}
	return Answer(-int(number))
}

// Rewrite has the kernel carry the call out with other arguments. edit may be called twice.
func Rewrite(edit func(*Edit)) Verdict { return Verdict{edit: edit} }

// Amend has the kernel carry the call out, and then replaces its result or has it made again.
func Amend(after func(result int64) (replaced int64, again bool)) Verdict {
	return Verdict{edit: func(*Edit) {}, after: after}
}

// Edit holds a call's new arguments, and the data that they point to.
type Edit struct {
	Args [6]uint64

	address uint64
	data    []byte
}

// Bytes returns the address at which the thread will find them.
func (e *Edit) Bytes(data []byte) uint64 {
	e.data = append(e.data, make([]byte, -len(e.data)&7)...)
	address := e.address + uint64(len(e.data))
	e.data = append(e.data, data...)
	return address
}

// String is Bytes for a C string.
func (e *Edit) String(text string) uint64 { return e.Bytes(append([]byte(text), 0)) }

// Strings is Bytes for an array of C strings that ends with a null pointer.
func (e *Edit) Strings(texts []string) uint64 {
	var pointers []byte
	for _, text := range texts {
		pointers = binary.NativeEndian.AppendUint64(pointers, e.String(text))
	}
	return e.Bytes(binary.NativeEndian.AppendUint64(pointers, 0))
}

// Read fills a buffer from the thread's memory.
func (c *Call) Read(address uint64, buffer []byte) error {
	return transfer(unix.SYS_PROCESS_VM_READV, c.Thread, address, buffer)
}

// Write changes the thread's memory.
func (c *Call) Write(address uint64, data []byte) error {
	return transfer(unix.SYS_PROCESS_VM_WRITEV, c.Thread, address, data)
}

// BytesOf is the memory of a value that has the layout of a C struct.
func BytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func transfer(direction uintptr, thread int, address uint64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	local := unix.Iovec{Base: &data[0], Len: uint64(len(data))}
	remote := unix.RemoteIovec{Base: uintptr(address), Len: len(data)}
	n, _, errno := unix.RawSyscall6(direction, uintptr(thread), uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
	switch {
	case errno == unix.EPERM || errno == unix.ENOSYS: // some containers allow ptrace, and not these
		return transferByFile(direction, thread, address, data)
	case errno != 0:
		return errno
	case int(n) < len(data):
		return unix.EFAULT
	}
	return nil
}

func transferByFile(direction uintptr, thread int, address uint64, data []byte) error {
	memory, err := unix.Open(fmt.Sprintf("/proc/%d/mem", thread), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(memory)
	move := unix.Pread
	if direction == unix.SYS_PROCESS_VM_WRITEV {
		move = unix.Pwrite
	}
	if n, _ := move(memory, data, int64(address)); n < len(data) {
		return unix.EFAULT
	}
	return nil
}

const (
	pageSize = 4096
	// longestString is Linux's limit on one argument of a program.
	longestString = 32 * pageSize
)

// String reads a C string.
func (c *Call) String(address uint64) (string, error) {
	var chunk [256]byte
	var text []byte
	for len(text) < longestString {
		part := chunk[:min(uint64(len(chunk)), pageSize-address%pageSize)] // the next page may not exist
		if err := c.Read(address, part); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(part, 0); end >= 0 {
			return string(text) + string(part[:end]), nil
		}
		text, address = append(text, part...), address+uint64(len(part))
	}
	return "", unix.ENAMETOOLONG
}

// Strings reads an array of C strings that ends with a null pointer.
func (c *Call) Strings(address uint64) (texts []string, err error) {
	for ; address != 0; address += 8 {
		var pointer uint64
		if err := c.Read(address, BytesOf(&pointer)); err != nil || pointer == 0 {
			return texts, err
		}
		text, err := c.String(pointer)
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, nil
}
