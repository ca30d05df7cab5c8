/*
# differs_from_dataset

The script's samples are not what its dataset should give.

## What it finds

trainspec tokenises and masks the dataset by itself, and looks for each of the script's samples in the result. It shows the first difference as text. The order and packing of the samples do not matter, and rows that the script leaves out go unnoticed.

Name the dataset with `--dataset SOURCE --format FORMAT`, or as the run's [`dataset`](../datasets.md). The tokenizer and chat template are those of `--tokenizer` or the run's `model`, or else the script's own.

| severity | difference |
|---|---|
| error | other text; a supervised prompt; a masked answer; a missing end token; two BOS tokens |
| warning | the same text in other tokens or with other blanks; a BOS added or left out; only the last answer supervised; plain text without an end token |
| note | truncation; conventions, such as TRL's supervising of the newline after an end token |

## Why it hurts

The model learns a format that it will not be prompted with, or learns to write the user's turns.

## Example

```python
labels = prompt + answer
```

Instead:

```python
labels = [-100] * len(prompt) + answer
```

## When it may be a choice

Some recipes train on prompts too, or only on the last answer. Say so in the spec, with `train_on_inputs` or `train_on_turns`.
*/

package data

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/match"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/job"
)

// mostUnmatched bounds the search, since each sample that is in no row costs a pass over them all.
const mostUnmatched = 16

var datasetFindings = map[match.Kind]struct{ summary, advice string }{
	match.Cut:           {"Samples are cut at the longest length", "Say so with the dataset's long_rows or concatenate."},
	match.BlankMask:     {"Blanks are masked otherwise than in the dataset", "That is a convention: TRL supervises the newline after an end token."},
	match.HeaderMask:    {"The text that opens an answer is supervised", "That is a convention of some templates."},
	match.EdgeTokens:    {"Other blanks or end tokens surround a prompt or an answer", "Prompt the trained model in the same way."},
	match.SplitAtEdge:   {"Other tokens join a prompt to its answer", "That comes of tokenising them apart, or together."},
	match.OtherSplit:    {"The dataset's text is split into other tokens", "The script tokenises it in pieces, or with another tokenizer."},
	match.OtherBlanks:   {"Samples have other blanks or special tokens than the dataset", ""},
	match.OtherBOS:      {"A BOS token is added or left out", ""},
	match.Shortened:     {"Long samples lose text from their middle", ""},
	match.EarlierMasked: {"Earlier answers are masked", `If that is meant, give the dataset train_on_turns = "last".`},
	match.TextLacksEnd:  {"Texts lack their end token", "If that is meant, give the dataset append_eos = false."},
	match.DoubledBOS:    {"Samples start with two BOS tokens", "Tokenise a template's text with add_special_tokens=False."},
	match.LacksEnd:      {"An end token is missing", "The model does not learn to stop."},
	match.AnswerMasked:  {"Text that the dataset supervises is masked", ""},
	match.PromptSupervised: {"Prompt or user text is supervised",
		"Mask it; in TRL, with assistant_only_loss or completion_only_loss. If it is meant, set train_on_inputs in a spec."},
	match.OtherText: {"Samples are not those of the dataset", "Check the template, the format and the split."},
}

// departure is the first difference of its kind, and how many samples have one.
type departure struct {
	match.Difference
	sample   facts.Sample
	sequence match.Sequence
	samples  int
}

func init() {
	rule.Register(rule.Rule{
		Name: "differs_from_dataset", Area: rule.Data, Topic: "match with the dataset",
		Check: differsFromDataset,
	})
}

func differsFromDataset(r *facts.Run) rule.Verdict {
	switch d, reason := r.Dataset, facts.AllOf(facts.NextTokens, facts.Recorded(record.OfVocabulary))(r); {
	case d.Unreadable != nil:
		return rule.Found(job.Error, nil, "The dataset cannot be read", "%v", d.Unreadable)
	case d.Index == nil && d.Unchecked == "":
		return rule.DoesNotApply("no dataset is given")
	case reason != "" && objective.Of(r).Kind != objective.RewardModel:
		return rule.Unchecked("%s", reason)
	case d.Index == nil:
		return rule.Unchecked("%s", d.Unchecked)
	}
	departures, compared := departures(r)
	if len(departures) == 0 {
		return rule.Held
	}
	kinds := words.SortedKeys(departures)
	slices.Reverse(kinds)
	first, text := departures[kinds[0]], datasetFindings[kinds[0]]
	lines := []string{fmt.Sprintf("That holds for %d of the %s compared. Supervised text is in «».", first.samples, words.Count(compared, "sample")), showDeparture(r, first)}
	if text.advice != "" {
		lines = append(lines, text.advice)
	}
	for _, kind := range kinds[1:] {
		lines = append(lines, fmt.Sprintf("Also, in %d: %s.", departures[kind].samples, lowerFirst(datasetFindings[kind].summary)))
	}
	// Under fp16, the gradient of a token that the model is sure of may round to 0.
	severity := rule.ErrorIf(first.Kind.IsWrong() && (first.Kind != match.AnswerMasked || r.Precision() != "fp16"))
	if first.Kind.IsConvention() {
		severity = job.Note
	}
	b := first.sample.Row.Batch
	return rule.Found(severity, b.Pass.CalledAt, text.summary, "%s", strings.Join(lines, "\n")).During(b.Step, b.Rank)
}

func lowerFirst(text string) string { return strings.ToLower(text[:1]) + text[1:] }

func departures(r *facts.Run) (departures map[match.Kind]*departure, compared int) {
	departures = map[match.Kind]*departure{}
	cuts := slices.ContainsFunc(r.Job.Dataset.Parts(), func(d *job.Dataset) bool { return d.Concatenate || d.LongRows == "truncate" || d.LongRows == "split" })
	reader := newSequenceReader(r)
	for _, s := range reader.samples {
		if d := departures[match.OtherText]; d != nil && d.samples == mostUnmatched {
			break
		}
		compared++
		sequence, differences := r.Dataset.Index.CompareBest(reader.readings(s))
		counted := map[match.Kind]bool{match.Cut: cuts}
		for _, d := range differences {
			if counted[d.Kind] {
				continue
			}
			if counted[d.Kind] = true; departures[d.Kind] == nil {
				departures[d.Kind] = &departure{Difference: d, sample: s, sequence: sequence}
			}
			departures[d.Kind].samples++
		}
	}
	return departures, compared
}

func showDeparture(r *facts.Run, d *departure) string {
	x, row := r.Dataset.Index, d.sample.Row
	decode := x.Decode
	if len(r.Text().Pieces) > 0 {
		decode = func(ids []int32) string { return r.Text().Decode(convert[int](ids)) }
	}
	shown := fmt.Sprintf("The script, at %s, row %d:\n  %s", row.Batch.Step.When(row.Batch.Rank), row.Index+1,
		markedExcerpt(decode, d.sequence.IDs, d.At, func(i int) bool { return d.sequence.Supervised != nil && d.sequence.Supervised[i] }))
	if d.Row < 0 {
		return shown + "\nNo row of the dataset is like that."
	}
	ours := x.Samples[d.Row]
	shown += fmt.Sprintf("\nThe dataset, at %s:\n  %s", x.Place(d.Row),
		markedExcerpt(x.Decode, ours.IDs, d.RowAt, func(i int) bool { return i > 0 && ours.Labels[i] != data.Ignore }))
	if theirs := d.sequence.IDs[d.At:]; d.Kind == match.OtherSplit || d.Kind == match.SplitAtEdge || x.Decode(theirs) != decode(theirs) {
		shown += fmt.Sprintf("\nThe ids there are %v and %v.", theirs[:min(3, len(theirs))], ours.IDs[d.RowAt:min(d.RowAt+3, len(ours.IDs))])
	}
	return shown
}

// markedExcerpt shows the tokens around a position, with a mark before that one.
func markedExcerpt(decode func([]int32) string, ids []int32, position int, isSupervised func(int) bool) string {
	show := func(from, to int) string {
		var text strings.Builder
		for start, end := from, from; start < to; start = end {
			for end < to && isSupervised(end) == isSupervised(start) {
				end++
			}
			if isSupervised(start) {
				text.WriteString("«" + decode(ids[start:end]) + "»")
			} else {
				text.WriteString(decode(ids[start:end]))
			}
		}
		return strconv.Quote(text.String())
	}
	start, end := max(0, position-facts.TokensAround), min(len(ids), position+facts.TokensAround)
	excerpt := show(start, position) + " ▸ " + show(position, end)
	if start > 0 {
		excerpt = "…" + excerpt
	}
	if end < len(ids) {
		excerpt += "…"
	}
	return excerpt
}
