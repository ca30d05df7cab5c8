package objective

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// stretch is a number of tokens that two texts hardly share by chance.
const stretch = 6

// otherTokens finds trained tokens that are not those of a sampler in view.
func otherTokens(r *facts.Run, o *objective.Objective) rule.Verdict {
	t := r.Text()
	for _, a := range lists.Filter(o.Answers, (*objective.Answer).IsWeighed) {
		found := func(severity job.Severity, position int, summary, detail string, args ...any) rule.Verdict {
			return rule.Found(severity, a.Batch.Pass.CalledAt, summary, "%s\n%s", t.Show(a.Row, position), fmt.Sprintf(detail, args...)).During(a.Batch.Step, a.Batch.Rank)
		}
		if a.Sampled == nil || len(a.Drawn) < 3 && len(a.Trained) >= stretch {
			if row := sampledAfterOtherPrompt(t, a); row != nil {
				return found(job.Error, a.Trained[0]+1, "An answer is trained after another prompt than it was sampled for",
					"The sampler was given %s.\nKeep each answer with the very tokens of its prompt, and mask padding in both calls.", t.Excerpt(row.Prompt, len(row.Prompt)))
			}
			continue
		}
		last := a.Drawn[len(a.Drawn)-1]
		end := slices.IndexFunc(a.Drawn, func(p int) bool { return p+1 < a.End && t.IsEnd(a.Row.IDs[p+1]) && !a.Row.Padding[p+1] })
		switch {
		case lists.Count(a.Trained, func(p int) bool { return p < a.First }) > 1:
			return found(job.Warning, a.First+1, "The prompt gets the answer's weight",
				"The tokens before the mark were given to the sampler, and not drawn by it.\nMask them in the loss.")
		case t.ScriptKnowsEOS && end >= 0 && end+2 < len(a.Drawn) && a.Row.Trains(a.Drawn[end+2]) && !a.Row.Padding[a.Drawn[end+2]] && !t.IsEnd(a.Row.IDs[a.Drawn[end+2]]):
			return found(job.Warning, a.Drawn[end]+2, "Tokens past the end token get weight",
				"The sampler went on after %s, and what follows is trained too.\nMask everything after each row's first end token.", t.Quote(*t.EOS))
		case a.Row.Trains(min(last+3, a.End-1)) && last+3 < a.End-1 && rejoins(t, a):
			return found(job.Warning, last+2, "The trained tokens are not the sampled ones",
				"They part at the mark, and agree again later. That comes of decoding an answer and tokenising it again.\nTrain on the sampler's own ids.")
		}
	}
	return rule.Held
}

// rejoins is true if an answer has the last tokens that were sampled for it, after others that were not.
func rejoins(t *facts.Text, a *objective.Answer) bool {
	drawn := a.Sampled.Tokens[:len(a.Sampled.Tokens)-facts.Trailing(a.Sampled.Tokens, a.Sampled.Tokens[len(a.Sampled.Tokens)-1])]
	rest := a.Row.IDs[a.Drawn[len(a.Drawn)-1]+2 : a.End]
	return len(drawn) > len(a.Drawn)+4 && !t.IsEnd(rest[0]) && lists.Contains(rest, drawn[len(drawn)-4:])
}

func sampledAfterOtherPrompt(t *facts.Text, a *objective.Answer) *record.SampledRow {
	prompt, tokens := a.Row.IDs[a.Start:a.Trained[0]+1], a.Row.IDs[a.Trained[0]+1:min(a.End, a.Trained[0]+1+4*stretch)]
	alike := lists.Filter(a.Process().Sampled, func(row *record.SampledRow) bool {
		return len(lists.SortedSet(tokens)) >= stretch && lists.CommonPrefixLen(row.Tokens, tokens) >= len(tokens)-1
	})
	// A sampler may have the start of its prompt in a cache, or padding that a mask of its own hides.
	if alike == nil || slices.ContainsFunc(alike, func(row *record.SampledRow) bool {
		return lists.Contains(prompt, row.Prompt) || row.Rollout.HasMask && lists.Contains(row.Prompt, prompt) && isPadded(t, row.Prompt, len(prompt))
	}) {
		return nil
	}
	return alike[0]
}

func isPadded(t *facts.Text, ids []int, length int) bool {
	return len(lists.SortedSet(ids[:len(ids)-length])) == 1 || t.Pad != nil && slices.Contains(ids, *t.Pad)
}
