package data

import (
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
)

func init() {
	rule.Register(rule.Rule{Name: "eos_unsupervised", Area: rule.Data, Requires: []facts.Need{facts.NextTokens, facts.Recorded(record.OfVocabulary)}, Check: eosUnsupervised})
}

func eosUnsupervised(r *facts.Run) rule.Verdict {
	t := r.Text()
	if t.EOS == nil {
		return rule.Unchecked("the script has no tokenizer or constant that names its end token")
	}
	var example *facts.Row
	var position, masked int
	isCertain := false
	for _, each := range facts.RowsOf(t.Batches) {
		if slices.Contains(each.Targets, *t.EOS) {
			return rule.Held
		}
		for _, p := range t.MaskedEnds(each, 0, len(each.IDs)) {
			// Without a mask, the first of several end tokens may be padding too.
			isCertain = isCertain || each.Batch.Padding != nil || p == len(each.IDs)-1 || !t.IsEnd(each.IDs[p+1])
			if masked++; example == nil {
				example, position = each, p
			}
		}
	}
	if example == nil {
		return rule.Unchecked("no supervised text is followed by the end token")
	}
	fix := "Give it a label."
	if t.Pad == nil || t.IsEnd(*t.Pad) {
		fix = "That happens when it also pads, and labels are masked by token id. Mask by position, with the attention mask, or pad with another token."
	}
	return rule.Found(rule.ErrorIf(isCertain), example.Batch.Pass.CalledAt, "The end token is never a target",
		"%s follows supervised text %s, and is never supervised itself, so the model does not learn to stop.\n%s\n%s",
		t.Quote(*t.EOS), words.Count(masked, "time"), t.Show(example, position), fix).During(example.Batch.Step, example.Batch.Rank)
}
