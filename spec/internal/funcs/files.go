package funcs

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/zclconf/go-cty/cty"
)

const maxFileBytes = 16 << 20

func fileFunctions(dir string) Table {
	locate := func(path cty.Value) string {
		if filepath.IsAbs(path.AsString()) {
			return path.AsString()
		}
		return filepath.Join(dir, path.AsString())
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
				if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxFileBytes) {
					return cty.NilVal, fmt.Errorf("%s is not a regular file of at most %d MiB", path, maxFileBytes>>20)
				}
				text, err := os.ReadFile(path)
				return cty.StringVal(string(text)), err
			}, param("path", cty.String)),
	}
}
