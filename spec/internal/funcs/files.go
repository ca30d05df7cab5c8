package funcs

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/zclconf/go-cty/cty"
)

const maxFileBytes = 16 << 20

// Files returns the functions that read files, with relative paths taken from dir.
// moved gives the path that stands in for another, or "" if nothing is there. It may be nil.
func Files(dir string, moved func(string) string) Table {
	locate := func(given cty.Value) string {
		path := given.AsString()
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if moved != nil {
			return moved(path)
		}
		return path
	}
	return Table{
		"fileexists": define("Whether a file or directory is at the path.", cty.Bool,
			func(args []cty.Value) (cty.Value, error) {
				_, err := os.Stat(locate(args[0]))
				return cty.BoolVal(err == nil), nil
			}, param("path", cty.String)),
		"file": define("The text of a file.", cty.String,
			func(args []cty.Value) (cty.Value, error) {
				path := locate(args[0])
				if path == "" {
					return cty.NilVal, fmt.Errorf("a run has deleted %s", args[0].AsString())
				}
				if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxFileBytes) {
					return cty.NilVal, fmt.Errorf("%s is not a regular file of at most %d MiB", path, maxFileBytes>>20)
				}
				text, err := os.ReadFile(path)
				return cty.StringVal(string(text)), err
			}, param("path", cty.String)),
	}
}
