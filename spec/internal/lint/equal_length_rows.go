package lint

import (
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec/internal/settings"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

const noLabel = -100

func equalLengthRows(p *pass) {
	p.eachComparison(func(check *syntax.Block, baseline, candidate *settings.Reader) {
		accumulationDiffers := baseline.Int("gradient_accumulation_steps") != candidate.Int("gradient_accumulation_steps")
		if accumulationDiffers && rowsAreEven(candidate) && baseline.Sure() && candidate.Sure() {
			p.warn(check.Header, "Accumulation is compared on rows of equal length",
				"Every row has as many supervised tokens as the next, so a mean of micro-batch means equals the true mean, "+
					"and the usual accumulation bug would pass. Use rows of uneven lengths.")
		}
	})
}

func rowsAreEven(run *settings.Reader) bool {
	format := run.Text("dataset.format")
	if run.Bool("dataset.concatenate") && !settings.HasSeveral(run, "dataset") {
		return format == "text" || run.Bool("train_on_inputs")
	}
	if format != "tokens" && format != "text" {
		return false
	}
	byteTokens := run.Text("model.tokenizer") == "bytes" || !run.Has("model.source") && !run.Has("model.tokenizer")
	rows := inlineRows(run)
	return len(rows) > 0 && !slices.ContainsFunc(rows, func(r row) bool {
		switch {
		case format == "tokens":
			return r.targets() != rows[0].targets()
		case byteTokens:
			return len(r.Text) != len(rows[0].Text)
		}
		return r.Text != rows[0].Text
	})
}

func (r row) targets() int {
	if len(r.Labels) == 0 {
		return len(r.InputIDs) - 1
	}
	return lists.Count(r.Labels[1:], func(label int) bool { return label != noLabel })
}
