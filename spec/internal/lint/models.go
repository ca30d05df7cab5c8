package lint

import (
	"os"
	"path/filepath"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/eval"
	"github.com/trainspec/trainspec/spec/internal/settings"
)

// CheckModels reports each local model that a run needs trainspec to read, and that check refuses.
func CheckModels(cases []*eval.Case, check func(dir string) error, diags *diag.Collector) {
	checked := map[string]bool{"": true}
	for _, c := range cases {
		for _, run := range c.Outline.Runs {
			model := run.Nested["model"]
			if model == nil || c.Expects != nil || !settings.ReadsModel(run.Read()) {
				continue
			}
			source := model.Stated["source"]
			if source.Attr == nil || checked[source.LocalPath()] {
				continue
			}
			dir := source.LocalPath()
			checked[dir] = true
			// One that is not there yet may be made before the run.
			if _, err := os.Stat(filepath.Join(dir, "config.json")); err != nil {
				continue
			}
			if err := check(dir); err != nil {
				diags.Errorf(source.Attr.Expr.Range(), "The model is not supported", "%v.", err)
			}
		}
	}
}
