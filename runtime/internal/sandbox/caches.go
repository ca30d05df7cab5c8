package sandbox

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/runtime/job"
)

// cache is a folder in which a library keeps what it has downloaded or compiled.
type cache struct {
	path string
	// name is the end of the path, from the last part that the user chose.
	name string
}

// caches lists those of a program with that environment and working directory.
func caches(getenv func(string) string, dir string) (found []cache) {
	home := getenv("HOME")
	add := func(root string, within ...string) {
		if rest, fromHome := strings.CutPrefix(root, "~/"); fromHome && home != "" {
			root = filepath.Join(home, rest)
		} else if root == "" || fromHome {
			return
		} else if !filepath.IsAbs(root) {
			root = filepath.Join(dir, root)
		}
		rest := filepath.Join(within...)
		found = append(found, cache{filepath.Join(root, rest), filepath.Join(filepath.Base(root), rest)})
	}
	for _, variable := range []string{
		"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE", "HF_DATASETS_CACHE", "HF_MODULES_CACHE", "HF_XET_CACHE", "HF_ASSETS_CACHE",
		"TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH", "PIP_CACHE_DIR", "UV_CACHE_DIR",
		"TIKTOKEN_CACHE_DIR", "PYTHONPYCACHEPREFIX",
	} {
		add(getenv(variable))
	}
	userCaches := cmp.Or(getenv("XDG_CACHE_HOME"), "~/.cache")
	for _, name := range []string{"torch", "torch_extensions", "pip", "uv"} {
		add(userCaches, name)
	}
	// The rest of HF_HOME holds the user's token and settings.
	for _, name := range []string{"hub", "datasets", "modules", "xet", "assets"} {
		add(cmp.Or(getenv("HF_HOME"), userCaches+"/huggingface"), name)
	}
	add(getenv("TORCH_HOME"), "hub")
	add(cmp.Or(getenv("TRITON_HOME"), "~/"), ".triton")
	add("~/", ".nv", "ComputeCache")
	return found
}

func (c cache) resolved() string { return job.ResolvePath(c.path) }

var cacheName = regexp.MustCompile(`(?i)cache|huggingface|inductor|(^|[^a-z])(hf|hub|torch|triton|pip|uv)([^a-z]|$)`)

// isOnlyACache guards against settings such as HF_HUB_CACHE=/scratch/me, whose folder holds the user's own files too.
func (c cache) isOnlyACache(usersFolders ...string) bool {
	for _, folder := range usersFolders {
		if _, holds := job.PathWithin(c.resolved(), job.ResolvePath(folder)); holds {
			return false
		}
	}
	if cacheName.MatchString(c.name) {
		return true
	}
	entries, err := os.ReadDir(c.path)
	return len(entries) == 0 && (err == nil || os.IsNotExist(err))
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
