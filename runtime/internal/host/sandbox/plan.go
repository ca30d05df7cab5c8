package sandbox

import (
	"cmp"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/overlay"
	"github.com/trainspec/trainspec/runtime/job"
)

// The folders that a sandbox makes in the output folder. The second is gone once the script has ended.
const (
	StoreName = "writes"
	tempName  = ".tmp"
)

// Options say how a command is held.
type Options struct {
	// Output is the one folder that is the command's to write in. Log is the file in it that gets what it prints.
	Output, Log string
	// Keep lists other paths at and below which its writes are real.
	Keep []string
	// Earlier are changes that it sees as if they had been made.
	Earlier job.FileChanges
	// Insist gives variables that every program under it gets, whatever its launcher sets. Each goes first in a list of paths.
	Insist map[string]string
	// Linger lets what it has started go on after it has succeeded, until Finish.
	Linger bool
	// WithoutGate takes the slower way of older kernels.
	WithoutGate bool
}

// plan is all that the supervisor and the launcher need.
type plan struct {
	Options
	Args, Env    []string
	Dir, TempDir string
	Layout       overlay.Layout
}

func newPlan(cmd *exec.Cmd, o Options) plan {
	o.Output, o.Log, o.Keep = job.ResolvePath(o.Output), job.ResolvePath(o.Log), withJournals(o.Keep)
	name := "trainspec-" + strings.ToLower(rand.Text()[:10])
	// The temporary folder has a short name of its own, since the paths of sockets have a limit.
	p := plan{Options: o, Args: cmd.Args, Dir: cmp.Or(cmd.Dir, "."), TempDir: filepath.Join(job.ResolvePath("/tmp"), name)}
	env := cmd.Environ()
	getenv := func(name string) string { return getenv(env, name) }
	inductor := inductorCacheName(getenv)
	sharedTemp := cmp.Or(getenv("TMPDIR"), os.TempDir())
	sharedInductor := job.ResolvePath(filepath.Join(sharedTemp, inductor))
	cmd.Env = append(cmd.Env, "TMPDIR="+p.TempDir, "TORCHINDUCTOR_CACHE_DIR="+cmp.Or(getenv("TORCHINDUCTOR_CACHE_DIR"), sharedInductor))
	p.Env = cmd.Environ()

	sharedMemory := job.ResolvePath("/dev/shm")
	p.Layout = overlay.Layout{
		Output: o.Output, Store: filepath.Join(o.Output, StoreName), Earlier: o.Earlier,
		// Shared memory has to stay in memory, where a GPU can pin it.
		Temporary: map[string]string{p.TempDir: filepath.Join(o.Output, tempName), sharedMemory: filepath.Join(sharedMemory, name)},
		// These caches lie in the temporary folder. torch.compile keeps its headers there, whatever its variable says.
		Aliases: map[string]string{
			filepath.Join(p.TempDir, inductor): sharedInductor, filepath.Join(p.TempDir, tiktokenCache): job.ResolvePath(filepath.Join(sharedTemp, tiktokenCache)),
		},
	}
	// A cluster's jobs stage their data there.
	if staged := job.ResolvePath(sharedTemp); staged != job.ResolvePath("/tmp") {
		p.Layout.Behind = map[string]string{p.TempDir: staged}
	}
	return p
}

// withJournals resolves paths, and adds the files that SQLite keeps beside each. A database changed without them is damaged.
func withJournals(paths []string) (all []string) {
	for _, path := range paths {
		for _, ending := range []string{"", "-wal", "-shm", "-journal"} {
			all = append(all, job.ResolvePath(path)+ending)
		}
	}
	return all
}

func getenv(env []string, name string) string {
	for _, entry := range env {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}
