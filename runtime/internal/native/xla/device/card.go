package device

/*
#include <dlfcn.h>
#include <stddef.h>

typedef struct {
  char name[256];
  int major, minor;
  size_t memory;
} card;

// Returns the driver's status, or -1 without a driver.
static int describe_first_card(card *c) {
  enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (driver == NULL) return -1;
  int (*init)(unsigned) = dlsym(driver, "cuInit");
  int (*name)(char *, int, int) = dlsym(driver, "cuDeviceGetName");
  int (*attribute)(int *, int, int) = dlsym(driver, "cuDeviceGetAttribute");
  int (*memory)(size_t *, int) = dlsym(driver, "cuDeviceTotalMem_v2");
  int status = init(0);
  if (!status) status = name(c->name, sizeof c->name, 0);
  if (!status) status = attribute(&c->major, CAPABILITY_MAJOR, 0);
  if (!status) status = attribute(&c->minor, CAPABILITY_MINOR, 0);
  if (!status) status = memory(&c->memory, 0);
  return status;
}
*/
import "C"

import (
	"errors"
	"fmt"
)

// card is what NVIDIA's driver says of a GPU; go-xla exposes none of it.
type card struct {
	name       string
	generation int // the major compute capability: 8 is Ampere, 9 Hopper
	memory     int64
}

func firstCard() (card, error) {
	var c C.card
	switch status := C.describe_first_card(&c); status {
	case 0:
		return card{C.GoString(&c.name[0]), int(c.major), int64(c.memory)}, nil
	case -1:
		return card{}, errors.New("NVIDIA's driver (libcuda.so.1) is not installed")
	default:
		return card{}, fmt.Errorf("NVIDIA's driver found no usable GPU (CUDA error %d)", status)
	}
}
