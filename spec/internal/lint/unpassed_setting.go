package lint

import (
	"strings"

	"github.com/trainspec/trainspec/spec/internal/settings"
)

func unpassedSetting(p *pass) {
	p.eachRun(func(run *settings.Values) {
		if names := run.Unpassed(); len(names) > 0 {
			at, _ := run.Read().Blame("trainer")
			p.warn(at, "Settings do not reach the trainer",
				"Run %q states %s, which its trainer block never reads. Pass each as job.NAME, or pass job.file.", run.Block.Name, strings.Join(names, ", "))
		}
	})
}
