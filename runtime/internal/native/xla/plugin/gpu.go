package plugin

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
)

// The oldest NVIDIA drivers that run each CUDA release.
const (
	cuda13Driver = 580
	cuda12Driver = 525
)

// devices is replaced by tests.
var devices = os.DirFS("/dev")

// HasGPU reports whether this process can see an NVIDIA card. It starts no program.
func HasGPU() bool {
	if visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set && (visible == "" || strings.HasPrefix(visible, "-")) {
		return false
	}
	if cards, _ := fs.Glob(devices, "nvidia[0-9]*"); len(cards) > 0 {
		return true
	}
	// WSL has one device for cards of every maker.
	_, err := fs.Stat(devices, "dxg")
	return err == nil && isFile("/usr/lib/wsl/lib/libcuda.so.1")
}

// newestCUDA is the newest major release of CUDA that the installed driver runs.
func newestCUDA(ctx context.Context) (int, error) {
	out, err := command(ctx, "nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader").Output()
	if err != nil {
		return 0, fmt.Errorf("asking nvidia-smi for the driver's version: %w", err)
	}
	major, _, _ := strings.Cut(strings.TrimSpace(string(out)), ".")
	driver, err := strconv.Atoi(major)
	switch {
	case err != nil:
		return 0, fmt.Errorf("nvidia-smi gave %q as the driver's version", out)
	case driver >= cuda13Driver:
		return 13, nil
	case driver >= cuda12Driver:
		return 12, nil
	}
	return 0, fmt.Errorf("NVIDIA driver %d is too old: CUDA 12 needs %d or later", driver, cuda12Driver)
}
