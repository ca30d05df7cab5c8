package eval

import (
	"maps"

	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/spec/internal/settings"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// foreseenRun says which results of a run are sure to be empty. The others are unknown until it has finished.
type foreseenRun struct {
	block                                    *syntax.Block
	noTags, noExport, noCheckpoints, noEvals bool
}

// awaited refers to a run of which nothing is known.
func (t *test) awaited(run *syntax.Block) cty.Value { return t.referTo(foreseenRun{block: run}) }

// foresee refers to a run whose settings are known.
func (t *test) foresee(run *syntax.Block, values *settings.Values) cty.Value {
	surely := func(holds func(*settings.Reader) bool) bool {
		r := values.Read()
		return settings.TrainerOf(r) == settings.Native && holds(r) && r.Sure()
	}
	return t.referTo(foreseenRun{
		block:    run,
		noTags:   surely(func(*settings.Reader) bool { return true }),
		noExport: surely(func(r *settings.Reader) bool { return !r.Has("export") }),
		noCheckpoints: surely(func(r *settings.Reader) bool {
			return !r.Has("save_steps") && !r.Has("saves_per_epoch") && !r.Has("resume_from")
		}),
		noEvals: surely(func(r *settings.Reader) bool { return !settings.Evaluates(r) && !r.Has("resume_from") }),
	})
}

func (t *test) referTo(run foreseenRun) cty.Value {
	if value, built := t.references[run]; built {
		return value
	}
	results := maps.Clone(awaitedResults)
	if run.noTags {
		results["metric"] = cty.MapValEmpty(cty.List(cty.Number))
	}
	if run.noExport {
		results["export_dir"] = cty.StringVal("")
	}
	if run.noCheckpoints {
		results["checkpoints"] = cty.MapValEmpty(cty.String)
	}
	if run.noEvals {
		results["eval_loss"] = cty.ListValEmpty(cty.Number)
	}
	t.references[run] = reference(run.block, results)
	return t.references[run]
}
