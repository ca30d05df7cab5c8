/*
# wrong_chat_mask

The supervised tokens do not match the turns of a chat.

## What it finds

trainspec splits each sample into turns, by the markers of the script's own chat template. It needs no dataset for that. A script should train on the assistant's turns, or else on all the text. The rule finds:

- a question that is supervised in part, or beside others that are masked;
- an answer whose start is masked;
- questions that are supervised while the answers are not.

The usual cause is a prompt's length that is counted on other tokens than the row's, or in a way that a library's new release has changed.

## Why it hurts

The model learns to write the user's turns, or never learns how its answers begin. Prompts are easy or hard to predict, so the loss is no guide.

## Example

```python
prompt_length = len(tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True, return_dict=True))
```

Instead:

```python
prompt_length = len(tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True, return_dict=False))
```

## When it may be a choice

Training on all the text, or only on the last answer, raises no alarm. An answer may begin with given text that is masked on purpose, so that is a warning. So is a mask that covers only the system's turn.
*/

package data

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "wrong_chat_mask", Area: rule.Data, Topic: "chat mask",
		AppliesTo: []facts.Need{facts.LanguageModel, hasChatTemplate}, Requires: []facts.Need{facts.NextTokens, facts.Recorded(record.OfVocabulary)}, Check: wrongChatMask,
	})
}

func hasChatTemplate(r *facts.Run) string {
	if chat := r.Text().Chat; facts.Recorded(record.OfVocabulary, record.OfTokens)(r) == "" && (chat == nil || strings.TrimSpace(chat.BeforeAnswer) == "") {
		return "the script has no tokenizer with a chat template"
	}
	return ""
}

func wrongChatMask(r *facts.Run) rule.Verdict {
	if objective.Of(r).Kind == objective.PolicyGradient {
		return rule.DoesNotApply("the trained tokens are sampled, and a policy gradient may give any of them no weight")
	}
	t, worst, chats := r.Text(), rule.Held, 0
	for _, s := range lists.FlatMap(facts.RowsOf(t.Batches), (*facts.Row).Samples) {
		turns := turnsOf(t, s)
		if slices.ContainsFunc(turns, func(each turn) bool { return each.isAnswer }) && slices.ContainsFunc(turns, func(each turn) bool { return len(each.supervised) > 0 }) {
			worst, chats = rule.Join(worst, judgeTurns(t, s, turns).During(s.Row.Batch.Step, s.Row.Batch.Rank)), chats+1
		}
	}
	if chats == 0 {
		return rule.DoesNotApply("no supervised sample has the markers of the chat template")
	}
	return worst
}

// endsWithTag matches what a template puts before the words of an answer, such as <think>.
var endsWithTag = regexp.MustCompile(`<[^<>]+>\s*$`)

func judgeTurns(t *facts.Text, s facts.Sample, turns []turn) rule.Verdict {
	found := func(severity job.Severity, position int, summary, what string) rule.Verdict {
		return rule.Found(severity, s.Row.Batch.Pass.CalledAt, summary, "%s\n%s\nTake the mask from the template itself, with return_assistant_tokens_mask=True, or count the prompt's tokens just as the row's are made.",
			what, t.Show(s.Row, position)).ExplainedBy("differs_from_dataset")
	}
	question := slices.IndexFunc(turns, func(each turn) bool { return !each.isAnswer && len(each.supervised) > 0 })
	if question < 0 {
		for _, each := range turns {
			if len(each.supervised) > 0 && len(each.masked) > 0 && each.masked[0] < each.supervised[0] && !endsWithTag.MatchString(t.Decode(s.Row.IDs[each.masked[0]:each.supervised[0]])) {
				return found(job.Warning, each.supervised[0], "The start of an answer is masked", fmt.Sprintf("The labels begin %s after the answer does.", words.Count(each.supervised[0]-each.masked[0], "token")))
			}
		}
		return rule.Held
	}
	const summary = "The user's turn is supervised"
	first := turns[question].supervised[0]
	switch {
	case !slices.ContainsFunc(turns, func(each turn) bool { return each.isAnswer && len(each.supervised) > 0 }):
		return found(job.Error, first, summary, "A question has labels, and no answer has.")
	case slices.ContainsFunc(turns, func(each turn) bool { return !each.isAnswer && len(each.masked) > 0 }):
		return found(job.Error, first, summary, "Some of the user's text is masked, and some has labels.")
	}
	// The first token is never a target, and the second may follow a doubled BOS.
	if start := slices.IndexFunc(lists.Range(s.Start+1, s.End-s.Start-1), s.Row.IsTarget); start > 0 && s.Row.IDs[s.Start] != s.Row.IDs[s.Start+1] && !masksMarkers(s, turns) {
		return found(job.Warning, s.Start+1+start, summary, fmt.Sprintf("The mask covers only the first %d tokens, and ends before the question.", start+1))
	}
	return rule.Held
}

// masksMarkers is true for a script that trains on all the text of the turns, and not on what lies between them.
func masksMarkers(s facts.Sample, turns []turn) bool {
	answer := turns[slices.IndexFunc(turns, func(each turn) bool { return each.isAnswer && len(each.supervised) > 0 })]
	return !s.Row.IsTarget(answer.supervised[0] - 1)
}
