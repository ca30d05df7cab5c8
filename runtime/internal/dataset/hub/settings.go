package hub

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const defaultTimeout = 10 * time.Second

// settings are huggingface_hub's environment variables.
type settings struct {
	endpoint        string
	cacheDir        string
	token           string
	offline         bool
	metadataTimeout time.Duration
	stallTimeout    time.Duration
}

func settingsFromEnv() (settings, error) {
	s := settings{
		endpoint:        strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		offline:         envFlag("HF_HUB_OFFLINE") || envFlag("TRANSFORMERS_OFFLINE"),
		metadataTimeout: envSeconds("HF_HUB_ETAG_TIMEOUT"),
		stallTimeout:    envSeconds("HF_HUB_DOWNLOAD_TIMEOUT"),
	}
	if u, err := url.Parse(s.endpoint); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return s, errors.New("HF_ENDPOINT must be an address that starts with https:// or http://")
	}
	home := cmp.Or(envPath("HF_HOME"), filepath.Join(cmp.Or(envPath("XDG_CACHE_HOME"), expandHome("~/.cache")), "huggingface"))
	if !envFlag("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		s.token = findToken(cmp.Or(envPath("HF_TOKEN_PATH"), filepath.Join(home, "token")))
	}
	var err error
	s.cacheDir, err = filepath.Abs(cmp.Or(envPath("HF_HUB_CACHE"), envPath("HUGGINGFACE_HUB_CACHE"), filepath.Join(home, "hub")))
	return s, err
}

func findToken(file string) string {
	if token := strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN"))); token != "" {
		return token
	}
	saved, _ := os.ReadFile(file) // most users have none
	return strings.TrimSpace(string(saved))
}

func envFlag(name string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(os.Getenv(name)))
}

func envSeconds(name string) time.Duration {
	seconds, err := strconv.ParseInt(os.Getenv(name), 10, 32)
	if err != nil || seconds <= 0 {
		return defaultTimeout
	}
	return time.Duration(seconds) * time.Second
}

var variableReference = regexp.MustCompile(`\$(\w+|\{[^}]*\})`)

// envPath expands as Python does, which unlike os.ExpandEnv leaves a variable that is not set as it stands.
func envPath(name string) string {
	return variableReference.ReplaceAllStringFunc(expandHome(os.Getenv(name)), func(reference string) string {
		if value, ok := os.LookupEnv(strings.Trim(reference, "${}")); ok {
			return value
		}
		return reference
	})
}

func expandHome(path string) string {
	rest, ok := strings.CutPrefix(path+"/", "~/")
	home, err := os.UserHomeDir()
	if !ok || err != nil {
		return path
	}
	return filepath.Join(home, rest)
}
