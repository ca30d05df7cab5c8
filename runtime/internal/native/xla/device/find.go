package device

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/trainspec/trainspec/runtime/internal/native/xla/plugin"
	"github.com/trainspec/trainspec/runtime/job"
)

// Auto is CUDA where there is a GPU, and otherwise the CPU.
const Auto = "auto"

// Find opens a kind of device, and installs its plugin first if need be.
func Find(ctx context.Context, kind string, progress func(job.Event)) (*Device, error) {
	if kind == Auto {
		if kind = CPU; plugin.HasGPU() {
			kind = CUDA
		}
	}
	locate := map[string]func(context.Context, func(job.Event)) (string, error){CPU: plugin.CPU, CUDA: plugin.CUDA}[kind]
	if locate == nil {
		return nil, fmt.Errorf("unknown device %q; use auto, cpu or cuda", kind)
	}
	var gpu card
	var err error
	if kind == CUDA { // before gigabytes are installed for it
		if gpu, err = firstCard(); err != nil {
			return nil, fmt.Errorf("%w; see `trainspec doctor`, or use --device cpu", err)
		}
	}
	path, err := locate(ctx, progress)
	if err != nil {
		return nil, err
	}
	cache, err := plugin.CacheDir()
	if err != nil {
		return nil, err
	}
	d, err := open(kind, gpu, path, filepath.Join(cache, "programs"))
	if note := plugin.UntestedCUDA(path); err == nil && kind == CUDA && note != "" {
		d.Notes = []string{note}
	}
	return d, err
}
