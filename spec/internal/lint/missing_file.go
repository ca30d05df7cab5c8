package lint

import (
	"errors"
	"io/fs"
	"os"

	"github.com/trainspec/trainspec/spec/internal/settings"
)

func missingFile(p *pass) {
	checked := map[string]bool{"": true}
	p.eachRun(func(run *settings.Values) {
		for setting := range run.All() {
			path := setting.LocalPath()
			if checked[path] {
				continue
			}
			checked[path] = true
			if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
				p.warn(setting.Attr.Expr.Range(), "No such file", "%s does not exist. A path is relative to the file that states it.", path)
			}
		}
	})
}
