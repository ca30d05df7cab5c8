package device

/*
#cgo linux LDFLAGS: -ldl
#include <stdlib.h>
#include "hook.h"
*/
import "C"

import (
	"errors"
	"runtime"
	"unsafe"

	"github.com/gomlx/go-xla/pkg/pjrt"
)

// registerHooked loads the plugin at path and gives it to go-xla under name, with
// what those bindings lack: compiler options, serialising, launches that do not wait, and the size of its pool.
func registerHooked(name, path string, asynchronous bool) error {
	cPath := C.CString(path)
	defer C.free(unsafe.Pointer(cPath))
	var message *C.char
	api := C.trainspec_hook_plugin(cPath, C.bool(asynchronous), &message) //nolint:gocritic // it objects to code that cgo generates
	if api == nil {
		defer C.free(unsafe.Pointer(message))
		return errors.New(C.GoString(message))
	}
	return pjrt.RegisterPreloadedPlugin(name, uintptr(api))
}

// PoolBytes is what XLA has taken from the cards, to allocate arrays from. It is 0 on a CPU, and before the first program.
func (d *Device) PoolBytes() int64 {
	if d.Kind != CUDA {
		return 0
	}
	return int64(C.trainspec_pool_bytes())
}

// compileHooked loads cached if the plugin accepts it. Otherwise it compiles with
// the extra options, and also returns the executable serialised.
func compileHooked(config *pjrt.CompileConfig, options, cached []byte) (*pjrt.LoadedExecutable, []byte, error) {
	request := (*C.compile_request)(C.calloc(1, C.sizeof_compile_request))
	defer func() {
		for _, allocation := range []*C.char{request.options, request.cached, request.compiled} {
			C.free(unsafe.Pointer(allocation))
		}
		C.free(unsafe.Pointer(request))
	}()
	request.options, request.options_size = (*C.char)(C.CBytes(options)), C.size_t(len(options))
	if cached != nil {
		request.cached, request.cached_size = (*C.char)(C.CBytes(cached)), C.size_t(len(cached))
	}

	runtime.LockOSThread() // the request is thread-local
	defer runtime.UnlockOSThread()
	C.trainspec_set_request(request)
	executable, err := config.Done()
	return executable, C.GoBytes(unsafe.Pointer(request.compiled), C.int(request.compiled_size)), err
}
