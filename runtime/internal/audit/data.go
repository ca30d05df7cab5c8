package audit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// summariseData describes the rows of the steps that were watched. It lists the figures that they cannot show.
func summariseData(r *facts.Run, result *job.Result) {
	t, d := r.Text(), &result.Data
	var lengths []int
	seen, rows := map[string]bool{}, map[*facts.Row]bool{}
	firsts := map[*int]facts.Sample{}
	tally := func(counter *int, s facts.Sample, offends bool) {
		if offends {
			if *counter++; *counter == 1 {
				firsts[counter] = s
			}
		}
	}
	positions := 0
	for _, step := range reported(r) {
		for _, s := range t.SamplesOf(step.Ranks...) {
			ids, key := s.IDs(), fmt.Sprint(s.IDs())
			if !rows[s.Row] {
				rows[s.Row], positions = true, positions+len(s.Row.IDs)
				d.SupervisedTokens += s.Row.Supervised()
			}
			lengths = append(lengths, len(ids))
			tally(&d.UnsupervisedRows, s, !slices.ContainsFunc(s.Row.Targets[s.Start:s.End], func(target int) bool { return target >= 0 }))
			tally(&d.UnsupervisedEOSRows, s, t.MaskedEnds(s.Row, s.Start, s.End) != nil)
			tally(&d.SupervisedPromptRows, s, supervisesUserTurn(t, s))
			tally(&d.DoubledBOSRows, s, t.BOS != nil && len(ids) > 1 && ids[0] == *t.BOS && ids[1] == *t.BOS)
			tally(&d.DuplicateRows, s, seen[key])
			seen[key] = true
		}
	}
	if lengths == nil {
		return
	}
	d.SetLengths(lengths)
	d.PackingEfficiency = float64(d.Tokens) / float64(positions)
	for _, figure := range []struct {
		name     string
		measured bool
		counter  *int
		note     string
	}{
		{name: "dropped_rows"}, {name: "truncated_rows"}, {name: "eval_overlap_rows"},
		{name: "unsupervised_eos_rows", measured: t.EOS != nil},
		{"unsupervised_rows", countsTokens(r) && objective.Of(r).Kind != objective.PolicyGradient, &d.UnsupervisedRows, "found no supervised token in %s"},
		{"supervised_prompt_rows", t.Chat != nil, &d.SupervisedPromptRows, "found a user's turn supervised, beside masked text, in %s"},
		{"doubled_bos_rows", t.BOS != nil, &d.DoubledBOSRows, "found a doubled BOS in %s"},
	} {
		if !figure.measured {
			result.Unmeasured = append(result.Unmeasured, "data."+figure.name)
		} else if s, ok := firsts[figure.counter]; ok {
			ids := s.IDs()
			result.Notes = append(result.Notes, fmt.Sprintf(figure.note+"; the first, at %s, starts with %s",
				words.Count(*figure.counter, "row"), s.Row.Batch.Step.When(s.Row.Batch.Rank), t.Quote(ids[:min(len(ids), 2*facts.TokensAround)]...)))
		}
	}
}

// supervisesUserTurn holds for a chat whose first prompt is masked, but whose labels run on into a later one.
func supervisesUserTurn(t *facts.Text, s facts.Sample) bool {
	spans := spans(t, s)
	if t.Chat == nil || strings.TrimSpace(t.Chat.BeforeQuestion) == "" || spans[0].Supervised || spans[0].Tokens < 2 {
		return false
	}
	return slices.ContainsFunc(spans, func(span job.Span) bool {
		_, question, found := strings.Cut(span.Text, t.Chat.BeforeQuestion)
		return span.Supervised && found && question != ""
	})
}

// spans splits a sample into the runs of tokens that are targets, and those that are not.
func spans(t *facts.Text, s facts.Sample) (spans []job.Span) {
	isSupervised := func(position int) bool {
		return position-max(t.Ahead, 0) >= 0 && s.Row.Trains(position-max(t.Ahead, 0))
	}
	for start, end := s.Start, s.Start; start < s.End; start = end {
		for end < s.End && isSupervised(end) == isSupervised(start) {
			end++
		}
		spans = append(spans, job.Span{Text: t.Decode(s.Row.IDs[start:end]), Tokens: end - start, Supervised: isSupervised(start)})
	}
	return spans
}

// Batches decodes the rows of each step. Samples are numbered in the order in which they came.
func Batches(r *facts.Run) (batches []job.Batch) {
	t, index := r.Text(), 0
	for _, s := range reported(r) {
		batch := job.Batch{Step: s.Number}
		var last *facts.Row
		for _, each := range t.SamplesOf(s.Ranks...) {
			if each.Row != last {
				batch.Rows, last = append(batch.Rows, nil), each.Row
			}
			// Padding is shown where it is trained on.
			for each.End < len(last.IDs) && last.Padding[each.End] && last.Trains(each.End-1) {
				each.End++
			}
			row := &batch.Rows[len(batch.Rows)-1]
			*row, index = append(*row, job.Sample{Index: index, Spans: spans(t, each)}), index+1
		}
		if batch.Rows != nil {
			batches = append(batches, batch)
		}
	}
	return batches
}
