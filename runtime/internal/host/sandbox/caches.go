package sandbox

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/host/sandbox/overlay"
	"github.com/trainspec/trainspec/runtime/job"
)

// cache is a folder in which a library keeps what it has downloaded or compiled.
type cache struct {
	path string
	// certain is set if its name says that it is this library's cache and nothing else.
	certain bool
}

// cacheVariables each name a cache. The words are those of which its name must have one, to be certain.
var cacheVariables = map[string]string{
	"HF_HUB_CACHE": "hub", "HUGGINGFACE_HUB_CACHE": "hub", "TRANSFORMERS_CACHE": "hub", "HF_DATASETS_CACHE": `datasets?.?cache|cache.?datasets?`,
	"HF_MODULES_CACHE": "modules", "HF_XET_CACHE": "xet", "TORCH_EXTENSIONS_DIR": "extensions?", "TORCHINDUCTOR_CACHE_DIR": "(torch)?inductor",
	"TRITON_CACHE_DIR": "triton", "CUDA_CACHE_PATH": "cuda|nv|computecache", "PIP_CACHE_DIR": "pip", "UV_CACHE_DIR": "uv",
	"TIKTOKEN_CACHE_DIR": "tiktoken", "PYTHONPYCACHEPREFIX": "pyc|pycache",
}

func isNamed(path, words string) bool {
	return regexp.MustCompile(`(?i)(^|[^a-z])(` + words + `)(cache)?([^a-z]|$)`).MatchString(filepath.Base(path))
}

// caches lists those of a program with that environment and working directory.
func caches(getenv func(string) string, dir string) (found []cache) {
	home := getenv("HOME")
	add := func(certain bool, root string, within ...string) {
		if rest, fromHome := strings.CutPrefix(root, "~/"); fromHome && home != "" {
			root = filepath.Join(home, rest)
		} else if root == "" || fromHome {
			return
		} else if !filepath.IsAbs(root) {
			root = filepath.Join(dir, root)
		}
		found = append(found, cache{filepath.Join(root, filepath.Join(within...)), certain})
	}
	for variable, words := range cacheVariables {
		if path := getenv(variable); path != "" {
			add(isNamed(path, words), path)
		}
	}
	userCaches := cmp.Or(getenv("XDG_CACHE_HOME"), "~/.cache")
	for _, name := range []string{"torch", "torch_extensions", "pip", "uv"} {
		add(true, userCaches, name)
	}
	// The rest of HF_HOME holds the user's token and settings.
	huggingFace := cmp.Or(getenv("HF_HOME"), userCaches+"/huggingface")
	for _, name := range []string{"hub", "xet", "datasets", "modules", "assets"} {
		add(name == "hub" || name == "xet" || isNamed(huggingFace, "hf|huggingface"), huggingFace, name)
	}
	add(true, getenv("TORCH_HOME"), "hub")
	add(true, cmp.Or(getenv("TRITON_HOME"), "~/"), ".triton")
	add(true, "~/", ".nv", "ComputeCache")
	return found
}

// cacheEntry matches the names that only a library gives: the Hub's repositories, datasets' builds, locks and hashes.
var cacheEntry = regexp.MustCompile(`^(models|datasets|spaces|kernels)--|___|^(\.locks|blobs)$|^_.*\.lock$|^CACHEDIR\.TAG$|^version\w*\.txt$|^[0-9a-f]{32,}$|^[A-Z2-7]{52}$`)

// share makes writes to a cache real. With a setting such as HF_HUB_CACHE=/scratch/me, the user's own files there stay protected.
func (c cache) share(view *overlay.View, usersFolders ...string) {
	path := job.ResolvePath(c.path)
	holdsUser := slices.ContainsFunc(usersFolders, func(folder string) bool {
		_, holds := job.PathWithin(path, job.ResolvePath(folder))
		return holds
	})
	if holdsUser || !c.certain && holdsOthers(path) {
		view.KeepNames(path, cacheEntry)
	} else {
		view.Keep(path)
	}
}

// holdsOthers also holds for a folder that cannot be listed.
func holdsOthers(path string) bool {
	entries, err := os.ReadDir(path)
	return err != nil && !os.IsNotExist(err) || slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !cacheEntry.MatchString(e.Name()) })
}

const tiktokenCache = "data-gym-cache"

// inductorCacheName is what torch.compile calls its cache, within the temporary folder.
func inductorCacheName(getenv func(string) string) string {
	name := cmp.Or(getenv("LOGNAME"), getenv("USER"), getenv("LNAME"), getenv("USERNAME"))
	if account, err := user.Current(); name == "" && err == nil {
		name = account.Username
	}
	return "torchinductor_" + regexp.MustCompile(`[\\/:*?"<>|]`).ReplaceAllString(cmp.Or(name, "uid_"+strconv.Itoa(os.Getuid())), "_")
}
