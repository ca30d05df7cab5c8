package plugin

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/trainspec/trainspec/runtime/job"
)

const (
	cudaVariable     = "TRAINSPEC_CUDA_PLUGIN"
	cudaInstallation = "cuda"
	// The plugin and the fused kernel's contract change together, so what we install is pinned, here and in pyproject.toml.
	jaxVersion = "0.11.2"
	// None of JAX's Python runs, so pip may fetch it for a newer interpreter than the user has.
	jaxPython = "3.13"
)

// FindCUDA looks for the CUDA plugin without installing it.
func FindCUDA(ctx context.Context) (path string, ok bool) {
	if os.Getenv(cudaVariable) != "" {
		path, err := namedPlugin(cudaVariable)
		return path, err == nil
	}
	if own, ok := ownEnvironment(); ok {
		if path, ok := cudaPluginIn(own.packages); ok {
			return path, true
		}
	}
	dirs := importPaths(ctx)
	if dir, err := installDir(cudaInstallation); err == nil {
		dirs = append(dirs, dir)
	}
	for _, dir := range dirs {
		if path, ok := cudaPluginIn(dir); ok {
			return path, true
		}
	}
	return "", false
}

// CUDA returns JAX's CUDA plugin, which it installs where the active Python has none.
func CUDA(ctx context.Context, progress func(job.Event)) (path string, err error) {
	if os.Getenv(cudaVariable) != "" {
		return namedPlugin(cudaVariable)
	}
	if path, ok := FindCUDA(ctx); ok {
		return path, nil
	}
	dir, err := installDir(cudaInstallation)
	if err != nil {
		return "", err
	}
	major, err := newestCUDA(ctx)
	if err != nil {
		return "", err
	}
	requirement := fmt.Sprintf("jax[cuda%d]==%s", major, jaxVersion)
	announce(progress, requirement+" (several GB)")
	path, err = install(ctx, dir, cudaPluginIn, func(staging string) error {
		return pip(ctx, "install", "--only-binary=:all:", "--no-compile", "--python-version", jaxPython, "--target", staging, requirement)
	})
	if err != nil {
		return "", fmt.Errorf("installing %s (%s can name its plugin): %w", requirement, cudaVariable, err)
	}
	return path, nil
}

// cudaPluginIn looks in a directory of Python packages. The plugin finds its libraries beside itself there.
func cudaPluginIn(packages string) (string, bool) {
	for _, name := range []string{"xla_cuda13", "xla_cuda12"} {
		if path := filepath.Join(packages, "jax_plugins", name, "xla_cuda_plugin.so"); isFile(path) {
			return path, true
		}
	}
	return "", false
}

// UntestedCUDA describes a CUDA plugin that is not the release that trainspec is tested with, or is "".
func UntestedCUDA(path string) string {
	packages := filepath.Dir(filepath.Dir(filepath.Dir(path)))
	prefix := "jax_" + strings.TrimPrefix(filepath.Base(filepath.Dir(path)), "xla_") + "_pjrt-"
	entries, _ := os.ReadDir(packages) // then the version is unknown
	version := "of an unknown version"
	for _, entry := range entries {
		if rest, ok := strings.CutPrefix(entry.Name(), prefix); ok {
			version = strings.TrimSuffix(rest, ".dist-info")
		}
	}
	if version == jaxVersion {
		return ""
	}
	return fmt.Sprintf("JAX's CUDA plugin at %s is %s, and trainspec is tested with %s", path, version, jaxVersion)
}
