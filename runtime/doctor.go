package runtime

import (
	"context"
	"fmt"
	"os"

	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/plugin"
)

// Finding is one thing that Doctor looked at.
type Finding struct {
	Topic string
	Found string
	Mend  string // what to do, unless it is OK
	OK    bool
	// Required findings keep native runs from working unless they are OK.
	Required bool
}

// Doctor says what this machine has for training. It installs nothing.
func Doctor(ctx context.Context) []Finding {
	python := checkPython()
	return []Finding{checkCache(), python, checkCPU(ctx, python.OK), checkCUDA(ctx)}
}

func checkCache() Finding {
	f := Finding{Topic: "cache", Required: true}
	dir, err := plugin.CacheDir()
	if err == nil {
		err = checkWritable(dir)
	}
	return f.settle(dir, err, "Set TRAINSPEC_CACHE to a directory that you can write to.")
}

func checkWritable(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	probe, err := os.MkdirTemp(dir, "probe")
	if err != nil {
		return err
	}
	return os.Remove(probe)
}

func checkPython() Finding {
	path, err := plugin.Python()
	return Finding{Topic: "python"}.settle(path, err,
		"Install Python 3 with pip, or name it in TRAINSPEC_PYTHON. Its pip installs XLA's plugins.")
}

func checkCPU(ctx context.Context, canInstall bool) Finding {
	f := Finding{Topic: "cpu", Required: true}
	path, found := plugin.FindCPU()
	if !found && os.Getenv("TRAINSPEC_CPU_PLUGIN") == "" {
		f.Found, f.Required = "XLA's CPU plugin is not installed yet", false
		if f.Mend = "The first run installs it (63 MB)."; !canInstall {
			f.Mend = "Without pip, the first run fetches it from GitHub. TRAINSPEC_CPU_PLUGIN can name a copy instead."
		}
		return f
	}
	description, err := tryDevice(ctx, device.CPU, path)
	return f.settle(description, err, "Correct or unset TRAINSPEC_CPU_PLUGIN, or delete the plugin's directory so that the next run installs it again.")
}

func checkCUDA(ctx context.Context) Finding {
	f := Finding{Topic: "cuda"}
	if !plugin.HasGPU() {
		f.Found, f.OK = "no NVIDIA GPU is visible, so runs use the CPU", true
		return f
	}
	const mend = `Run pip install "jax[cuda13]" (or "jax[cuda12]" with a driver before 580), name its xla_cuda_plugin.so in TRAINSPEC_CUDA_PLUGIN, or use --device cpu.`
	path, found := plugin.FindCUDA(ctx)
	if !found && os.Getenv("TRAINSPEC_CUDA_PLUGIN") == "" {
		f.Found, f.Mend = "there is a GPU, but no CUDA plugin yet", "The first run installs it (several GB). Or: "+mend
		return f
	}
	f.Required = true
	description, err := tryDevice(ctx, device.CUDA, path)
	return f.settle(description, err, mend)
}

// tryDevice loads a plugin, in a worker.
func tryDevice(ctx context.Context, kind, pluginPath string) (string, error) {
	runner := NewRunner(kind)
	defer runner.Close()
	d, err := runner.Device(ctx, nil)
	return fmt.Sprintf("%d × %s, through %s", d.Count, d.Name, pluginPath), err
}

func (f Finding) settle(found string, err error, mend string) Finding {
	if f.Found, f.OK = found, err == nil; !f.OK {
		f.Found, f.Mend = err.Error(), mend
	}
	return f
}
