package job

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// HeldBack is what a watched script did that was kept from taking effect.
type HeldBack struct {
	// Dir holds the script's own versions of files, each under its absolute path.
	Dir     string      `json:"dir"`
	Files   FileChanges `json:"files"`
	Uploads []Upload    `json:"uploads,omitempty"`
	// Offline names the experiment trackers that it used, which reached no server.
	Offline []string `json:"offline,omitempty"`
}

// Clone shares nothing with the original.
func (h HeldBack) Clone() *HeldBack {
	h.Files, h.Uploads, h.Offline = slices.Clone(h.Files), slices.Clone(h.Uploads), slices.Clone(h.Offline)
	for i := range h.Uploads {
		h.Uploads[i].What = slices.Clone(h.Uploads[i].What)
	}
	return &h
}

// Upload is a call that would have changed something on the Hugging Face Hub.
type Upload struct {
	Action     string `json:"action"`
	Repository string `json:"repository"`
	// What names the files or the folder.
	What []string `json:"what,omitempty"`
}

// FileChanges are in the order in which they apply. A change to a folder stands for all within it.
type FileChanges []FileChange

// FileChange is what a script would have done to a file or folder.
type FileChange struct {
	Path   string     `json:"path"`
	Change ChangeKind `json:"change"`
	Folder bool       `json:"folder,omitempty"`
	// Content is where to find what the script left at Path. It is empty if there is nothing new.
	Content string `json:"content,omitempty"`
	// EarlierBytes is the size that a file had before it was appended to.
	EarlierBytes int64 `json:"earlier_bytes,omitempty"`
	// Unfinished is set if the script had the file open for writing when it was stopped.
	Unfinished bool `json:"unfinished,omitempty"`
}

// ChangeKind is the way in which a file would have changed.
type ChangeKind string

// Moved is a new name for what lies at Content. Touched is a change of permissions, owner or times.
const (
	Deleted  ChangeKind = "deleted"
	Replaced ChangeKind = "replaced"
	Appended ChangeKind = "appended"
	Moved    ChangeKind = "moved"
	Created  ChangeKind = "created"
	Touched  ChangeKind = "touched"
)

// Locate says where to read what would be at path, had the changes been made. It is empty if nothing would be.
func (changes FileChanges) Locate(path string) string {
	if len(changes) == 0 {
		return path
	}
	resolved := ResolvePath(path)
	if found := changes.LocateResolved(resolved); found != resolved {
		return found
	}
	return path
}

// LocateResolved is Locate for an absolute path whose links are not to be followed.
func (changes FileChanges) LocateResolved(path string) string {
	for _, c := range slices.Backward(changes) {
		switch rest, within := PathWithin(c.Path, path); {
		case !within || c.Change == Touched:
		case c.Content == "":
			return ""
		default:
			return c.Content + rest
		}
	}
	return path
}

// ResolvePath makes a path absolute, and follows its links as far as it exists.
func ResolvePath(path string) string {
	path, _ = filepath.Abs(path) // it fails only without a working directory
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Join(ResolvePath(filepath.Dir(path)), filepath.Base(path))
}

// PathWithin reports whether a clean path is dir or lies beneath it. rest is empty, or starts with a slash.
func PathWithin(dir, path string) (rest string, within bool) {
	rest, within = strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return rest, within && (rest == "" || rest[0] == '/')
}

// Follow has a job read its models, data and checkpoint as they would be after the changes.
func (j *Job) Follow(changes FileChanges) {
	j.Earlier = changes
	var paths []*string
	if j.Trainer.Name != Command { // a command finds its checkpoint under the name that it gave
		paths = append(paths, &j.ResumeFrom)
	}
	models := []*Model{j.Model}
	if j.LoRA != nil {
		paths = append(paths, &j.LoRA.Adapter)
	}
	if j.DPO != nil {
		models = append(models, j.DPO.Reference)
	}
	for _, model := range models {
		if model != nil {
			paths = append(paths, &model.Source, &model.Tokenizer)
		}
	}
	for _, part := range append(j.Dataset.Parts(), j.EvalDataset.Parts()...) {
		paths = append(paths, &part.Source)
	}
	for _, path := range paths {
		if filepath.IsAbs(*path) {
			*path = cmp.Or(changes.Locate(*path), *path)
		}
	}
}
