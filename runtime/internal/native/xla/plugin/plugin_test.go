package plugin

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
)

// fakePython stands in for Python and pip. It logs pip's arguments, and "fetches" the folder called index.
const fakePython = `#!/bin/sh
here=${0%/*}
[ "$1" = -c ] && echo "$here/site-packages" && exit
[ "$3" = --version ] && exit
echo "$@" >> "$here/pip.log"
while [ "$1" != --dest ] && [ "$1" != --target ]; do shift; done
cp -R "$here/index/." "$2"
`

// sandbox is a directory of fake programs, first on PATH, beside an empty cache.
type sandbox struct {
	*testing.T
	dir string
}

func newSandbox(t *testing.T) sandbox {
	s := sandbox{t, t.TempDir()}
	t.Setenv("TRAINSPEC_PYTHON", s.write("python", fakePython))
	t.Setenv("TRAINSPEC_CACHE", t.TempDir())
	t.Setenv("PATH", s.dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv(cpuVariable, "")
	t.Setenv(cudaVariable, "")
	replace(t, &installFromGoXLA, func(string) error { return errors.New("no network") })
	replace(t, &cpuWheel.platform, runtime.GOOS+"/"+runtime.GOARCH)
	return s
}

func replace[T any](t *testing.T, variable *T, value T) {
	original := *variable
	*variable = value
	t.Cleanup(func() { *variable = original })
}

func (s sandbox) write(name, content string) string {
	path := filepath.Join(s.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755)); err != nil {
		s.Fatal(err)
	}
	return path
}

// publishWheel returns the wheel's SHA-256.
func (s sandbox) publishWheel() string {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	if err := errors.Join(w.AddFS(fstest.MapFS{cpuWheel.directory + "/xla_cpu_pjrt.so": {Data: []byte("from the wheel")}}), w.Close()); err != nil {
		s.Fatal(err)
	}
	s.write("index/plugin.whl", archive.String())
	return fmt.Sprintf("%x", sha256.Sum256(archive.Bytes()))
}

func (s sandbox) pipLog() string {
	log, _ := os.ReadFile(filepath.Join(s.dir, "pip.log"))
	return string(log)
}

// wantFile returns a check that a path holds want.
func (s sandbox) wantFile(want string) func(path string, err error) {
	return func(path string, err error) {
		s.Helper()
		if content, _ := os.ReadFile(path); err != nil || string(content) != want {
			s.Errorf("%s holds %q, want %q: %v", path, content, want, err)
		}
	}
}

func (s sandbox) wantError(part string) func(path string, err error) {
	return func(_ string, err error) {
		s.Helper()
		if err == nil || !strings.Contains(err.Error(), part) {
			s.Errorf("got %v, want %q", err, part)
		}
	}
}

func TestCPUPluginIsInstalledOnce(t *testing.T) {
	s := newSandbox(t)
	replace(t, &cpuWheel.sha256, s.publishWheel())
	if path, ok := FindCPU(); ok {
		t.Fatalf("found %s in an empty cache", path)
	}
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() { s.wantFile("from the wheel")(CPU(t.Context(), nil)) })
	}
	wg.Wait()
	if _, ok := FindCPU(); !ok || strings.Count(s.pipLog(), "xla-cpu-pjrt==0.0.1") != 1 {
		t.Errorf("found is %v after:\n%s", ok, s.pipLog())
	}
}

func TestWheelWithAnotherHashIsRefused(t *testing.T) {
	s := newSandbox(t)
	s.wantError("has SHA-256 " + s.publishWheel())(CPU(t.Context(), nil))
	if path, ok := FindCPU(); ok {
		t.Errorf("%s was installed", path)
	}
}

func TestGoXLAInstallsWhereThereIsNoWheel(t *testing.T) {
	s := newSandbox(t)
	s.wantError("go-xla's installer failed too: no network")(CPU(t.Context(), nil))
	installFromGoXLA = func(dir string) error {
		return os.WriteFile(filepath.Join(dir, "pjrt_c_api_cpu_v1_plugin.so"), []byte("from go-xla"), 0o644)
	}
	s.wantFile("from go-xla")(CPU(t.Context(), nil))
}

func TestVariablesNamePlugins(t *testing.T) {
	s := newSandbox(t)
	t.Setenv(cpuVariable, s.write("mine.so", "mine"))
	t.Setenv(cudaVariable, filepath.Join(s.dir, "gone.so"))
	s.wantFile("mine")(CPU(t.Context(), nil))
	s.wantError("TRAINSPEC_CUDA_PLUGIN names")(CUDA(t.Context(), nil))
}

func TestCUDAPluginOfTheActivePython(t *testing.T) {
	s := newSandbox(t)
	s.write("site-packages/jax_plugins/xla_cuda12/xla_cuda_plugin.so", "12")
	s.wantFile("12")(CUDA(t.Context(), nil))
	s.write("site-packages/jax_plugins/xla_cuda13/xla_cuda_plugin.so", "13")
	s.wantFile("13")(CUDA(t.Context(), nil))
}

func TestCUDAReleaseFollowsTheDriver(t *testing.T) {
	for driver, release := range map[string]string{"580.65.06": "cuda13", "535.104.05": "cuda12", "470.82": ""} {
		s := newSandbox(t)
		s.write("nvidia-smi", "#!/bin/sh\necho "+driver+"\necho "+driver)
		s.write("index/jax_plugins/xla_"+release+"/xla_cuda_plugin.so", "installed")
		if release == "" {
			s.wantError("driver 470 is too old")(CUDA(t.Context(), nil))
			continue
		}
		s.wantFile("installed")(CUDA(t.Context(), nil))
		if _, ok := FindCUDA(t.Context()); !ok || !strings.Contains(s.pipLog(), "jax["+release+"]") {
			t.Errorf("driver %s: found is %v after:\n%s", driver, ok, s.pipLog())
		}
	}
}

func TestPythonOfTheActiveEnvironment(t *testing.T) {
	s := newSandbox(t)
	s.write("venv/bin/python", "venv")
	t.Setenv("VIRTUAL_ENV", filepath.Join(s.dir, "venv"))
	s.wantFile(fakePython)(Python())
	t.Setenv("TRAINSPEC_PYTHON", "")
	s.wantFile("venv")(Python())
}

func TestHasGPU(t *testing.T) {
	for _, c := range []struct {
		device, visible string
		want            bool
	}{{"nvidia3", "0", true}, {"nvidia3", "", false}, {"nvidia3", "-1", false}, {"nvidiactl", "0", false}} {

		replace[fs.FS](t, &devices, fstest.MapFS{c.device: {}})
		t.Setenv("CUDA_VISIBLE_DEVICES", c.visible)
		if HasGPU() != c.want {
			t.Errorf("%+v: got %v", c, !c.want)
		}
	}
}

func TestPipIsFoundWhereTheEnvironmentHasNone(t *testing.T) {
	s := newSandbox(t)
	t.Setenv("PATH", s.dir)
	t.Setenv("PIP_USER", "1")
	const logs = `echo "$PIP_USER $*" > "${0%/*}/pip.log"`
	s.write("python", "#!/bin/sh\n[ \"$1\" = -m ] && exit 1\n[ \"$1\" = -c ] && printf bundled && exit\n"+logs)
	if err := pip(t.Context(), "download"); err != nil || !strings.HasPrefix(s.pipLog(), "0 bundled download") {
		t.Errorf("got %q, %v", s.pipLog(), err)
	}
	s.write("python", "#!/bin/sh\nexit 1")
	s.write("uv", "#!/bin/sh\n"+logs)
	if err := pip(t.Context(), "download"); err != nil || !strings.HasPrefix(s.pipLog(), "0 tool run --quiet --python "+filepath.Join(s.dir, "python")+" pip download") {
		t.Errorf("got %q, %v", s.pipLog(), err)
	}
}

func TestAnUntestedCUDAPluginIsDescribed(t *testing.T) {
	for version, want := range map[string]string{jaxVersion: "", "0.9.1": "is 0.9.1, and trainspec is tested with " + jaxVersion} {
		s := newSandbox(t)
		s.write("jax_cuda13_pjrt-"+version+".dist-info/METADATA", "")
		if got := UntestedCUDA(s.write("jax_plugins/xla_cuda13/xla_cuda_plugin.so", "")); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q", version, got)
		}
	}
}

// installWheel lays out an environment that holds the running program, and returns its directory of packages.
func (s sandbox) installWheel(packages string) string {
	program := s.write("env/bin/trainspec", "")
	replace(s.T, &executable, func() (string, error) { return program, nil })
	packages = filepath.Join("env", packages)
	s.write(packages+"/trainspec-1.0.dist-info/METADATA", "")
	return packages
}

func TestPluginsBesideTheWheel(t *testing.T) {
	for _, layout := range []string{"lib/python3.12/site-packages", "lib/python3/dist-packages", "."} {
		s := newSandbox(t)
		packages := s.installWheel(layout)
		s.write(packages+"/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so", "cpu")
		if path, ok := FindCPU(); ok {
			t.Errorf("took %s, which is of an unknown version", path)
		}
		s.write(packages+"/xla_cpu_pjrt-0.0.1.dist-info/METADATA", "")
		s.write(packages+"/jax_plugins/xla_cuda13/xla_cuda_plugin.so", "cuda")
		s.wantFile("cpu")(CPU(t.Context(), nil))
		s.wantFile("cuda")(CUDA(t.Context(), nil))
	}
}

func TestTheWheelsPythonIsTakenOnlyWhereItIsMeant(t *testing.T) {
	s := newSandbox(t)
	t.Setenv("TRAINSPEC_PYTHON", "")
	s.write("active/bin/python", "active")
	t.Setenv("VIRTUAL_ENV", filepath.Join(s.dir, "active"))
	packages := s.installWheel("lib/python3.12/site-packages")
	own := s.write("env/bin/python3", "own")
	s.wantFile("active")(Python())
	s.write(packages+"/torch/__init__.py", "")
	if s.wantFile("own")(Python()); !PythonIsChosen() {
		t.Error("trainers would not get it on their PATH")
	}
	t.Setenv("PATH", filepath.Dir(own))
	s.wantFile("active")(Python())
}

func TestTheWheelDependsOnThePluginsThatAreTested(t *testing.T) {
	project, err := os.ReadFile("../../../../../pyproject.toml")
	for _, requirement := range []string{cpuWheel.requirement, "jax-cuda13-pjrt==" + jaxVersion} {
		if !bytes.Contains(project, []byte(`"`+requirement+`"`)) {
			t.Errorf("pyproject.toml lacks %s: %v", requirement, err)
		}
	}
}
