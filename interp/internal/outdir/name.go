package outdir

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

const maxNameLength = 100

var unsafeCharacters = regexp.MustCompile(`[^A-Za-z0-9_=,.-]+`)

// safeName makes one path element that is neither hidden, nor special to a shell, nor a way out.
func safeName(name string) string {
	safe := strings.Trim(unsafeCharacters.ReplaceAllString(name, "_"), "._-")
	if len(safe) > maxNameLength {
		return withDigest(safe[:maxNameLength], name)
	}
	if safe == "" {
		return "_"
	}
	return safe
}

// UniqueName is a safe path element that no other name shares, also on a file system that ignores case.
func UniqueName(name string) string {
	safe := safeName(name)
	if safe == name && safe == strings.ToLower(safe) {
		return safe
	}
	return withDigest(safe, name)
}

func withDigest(safe, name string) string {
	return fmt.Sprintf("%s_%.4x", safe, sha256.Sum256([]byte(name)))
}
