// Package device runs GoMLX graphs on a PJRT plugin. It is the only package that
// knows of buffers, StableHLO text, compiling and the placement of ranks.
package device

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/gomlx/go-xla/pkg/pjrt"
	"github.com/gomlx/gomlx/backends/xla"
	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/job"
)

// The kinds of device.
const (
	CPU  = "cpu"
	CUDA = "cuda"
)

// cardShare is how much of a card's memory XLA may take. It takes it only as needed.
const cardShare = 0.95

// runAhead bounds the launches that wait on a card. By default they are too few for a
// step's many short updates to be queued while its backward pass still runs.
const runAhead = "max_inflight_computations"

// Device is a loaded plugin. A process can load one.
type Device struct {
	job.Device
	// Notes belong in the report of every run.
	Notes   []string
	card    card
	cache   compileCache
	clients map[int]*client // by the number of devices that they were asked for
}

// client is one PJRT client, seen from GoMLX, which traces, and from go-xla, which runs.
type client struct {
	backend *xla.Backend
	pjrt    *pjrt.Client
}

// open loads the plugin of a kind of device. Compiled programs are kept in cacheDir.
func open(kind string, gpu card, pluginPath, cacheDir string) (*Device, error) {
	d := &Device{Device: job.Device{Kind: kind, Name: cmp.Or(gpu.name, processorName())}, card: gpu, clients: map[int]*client{}}
	file, err := os.Stat(pluginPath)
	if err == nil {
		err = os.Setenv("XLA_FLAGS", map[string]string{CPU: cpuEnvironmentFlags, CUDA: cudaEnvironmentFlags}[kind]+os.Getenv("XLA_FLAGS"))
	}
	if err == nil {
		err = registerHooked(d.pluginName(), pluginPath, kind == CUDA)
	}
	if err != nil {
		return nil, fmt.Errorf("loading the %s plugin: %w", kind, err)
	}
	d.cache = compileCache{dir: cacheDir, limit: cacheLimit, environment: fmt.Sprint(
		pluginPath, file.Size(), file.ModTime().UnixNano(), d.Name, processorFeatures(), os.Getenv("XLA_FLAGS"), bindingVersion())}
	first, err := d.client(1)
	if err != nil {
		return nil, err
	}
	d.Count = first.pjrt.NumDevices()
	return d, nil
}

// pluginName is absolute so that GoMLX neither searches nor installs, and names the
// kind because go-xla reads it from there.
func (d *Device) pluginName() string { return "/trainspec/" + d.Kind }

// Generation is a card's major compute capability, and 0 on a CPU.
func (d *Device) Generation() int { return d.card.generation }

// client gives each rank a virtual device on a CPU. On CUDA one client holds all the cards.
func (d *Device) client(ranks int) (*client, error) {
	options := pjrt.NamedValuesMap{"cpu_device_count": int64(ranks)}
	if d.Kind == CUDA {
		ranks, options = 0, pjrt.NamedValuesMap{"preallocate": false, "memory_fraction": float32(cardShare), runAhead: int64(512)}
	}
	if c := d.clients[ranks]; c != nil {
		return c, nil
	}
	backend, err := xla.NewWithOptions(d.pluginName(), options)
	if err != nil && strings.Contains(err.Error(), runAhead) { // an older plugin
		delete(options, runAhead)
		backend, err = xla.NewWithOptions(d.pluginName(), options)
	}
	if err != nil {
		return nil, fmt.Errorf("starting the %s plugin: %w", d.Kind, err)
	}
	// Despite its name, on CUDA this asks for true fp32 products instead of TF32.
	backend.DotGeneralUseTF32 = d.Kind == CUDA
	// GoMLX gives its client away only through a buffer.
	probe, err := backend.BufferFromFlatData(0, []float32{0}, shapes.Make(dtypes.Float32))
	if err != nil {
		return nil, fmt.Errorf("reaching the %s device: %w", d.Kind, err)
	}
	d.clients[ranks] = &client{backend, probe.(*pjrt.Buffer).Client()}
	return d.clients[ranks], backend.BufferFinalize(probe)
}
