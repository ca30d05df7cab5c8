package audit

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
)

// describeLife says how far the script was followed, and what lies beyond.
func describeLife(r *facts.Run) (lines []string) {
	epochs := r.Epochs()
	ended := lists.Count(epochs, func(e record.Epoch) bool { return e.HasEnded })
	saves := lists.Count(r.Timeline(), func(phase facts.Phase) bool { return phase.Kind == facts.Save })
	var reached, missed []string
	for _, each := range []struct {
		count      int
		noun, what string
	}{{ended, "epoch", "an epoch's end"}, {len(r.Evaluations(r.Lead)), "evaluation", "an evaluation"}, {saves, "save", "a save"}} {
		if each.count > 0 {
			reached = append(reached, words.Count(each.count, each.noun))
		} else if each.noun != "epoch" || len(epochs) > 0 {
			missed = append(missed, each.what)
		}
	}
	if r.HasEnded() {
		reached, missed = append(reached, "the script's end"), nil
	} else {
		missed = append(missed, "the script's end")
	}
	hint := ". Add --epochs 2 to reach them"
	if r.Job.Trainer.Epochs > 0 {
		hint, lines = "", []string{"reached: " + english.WordSeries(append([]string{words.Count(len(reported(r)), "step")}, reached...), "and") + "; " + describeCut(epochs)}
	}
	if missed != nil {
		lines = append(lines, "not reached: "+english.WordSeries(missed, "and")+hint)
	}
	if m := r.Resume; m.Resumed != nil {
		lines = append(lines, fmt.Sprintf("resumed: from %s, saved after step %d", m.Checkpoint, m.Next.Number-1))
	}
	return lines
}

func describeCut(epochs []record.Epoch) string {
	switch {
	case len(epochs) == 0 || epochs[0].Batches == nil && !epochs[0].HasEnded:
		return "no DataLoader shows the epochs, so none was cut, and --steps says how far to go"
	case !epochs[0].HasEnded && !epochs[0].IsCut:
		return "no epoch was cut, and --steps says how far to go"
	case !epochs[0].IsCut:
		return "the epochs are short enough to run whole"
	case epochs[0].Batches == nil:
		return fmt.Sprintf("each epoch is cut to its first %d batches", epochs[0].Given)
	}
	return fmt.Sprintf("each epoch is cut from %s batches to %d", humanize.Comma(int64(*epochs[0].Batches)), epochs[0].Given)
}
