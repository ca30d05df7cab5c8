package hub

import (
	"bytes"
	"fmt"
	"os"
)

const maxPointerBytes = 1024 // by the specification of Git LFS

// RefusePointer fails if the file at path, which messages call name, is what a clone without Git LFS leaves in a large file's place.
func RefusePointer(path, name string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() >= maxPointerBytes {
		return err
	}
	text, err := os.ReadFile(path)
	if bytes.HasPrefix(text, []byte("version https://git-lfs")) && bytes.Contains(text, []byte("\noid sha256:")) {
		return fmt.Errorf("%s is a Git LFS pointer, not the file itself; fetch it with git lfs pull", name)
	}
	return err
}
