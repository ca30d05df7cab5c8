package data

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
)

// completer reads a prompt and what follows it, as TRL tokenises them. Rows of text need no template.
type completer struct {
	textEncoder
	chat    chat
	chatErr error
}

func (e textEncoder) newCompleter() completer {
	c := completer{textEncoder: e}
	c.chat, c.chatErr = e.newChat()
	return c
}

// isConversation is true if any of the fields holds turns, or the row or the dataset says what only a template can honour.
func (c completer) isConversation(row fields, names ...string) bool {
	return c.spec.ChatTemplate != "" || len(c.spec.ChatTemplateKwargs) > 0 ||
		row.firstSet("system", "history", "tools", "chat_template_kwargs") != "" ||
		slices.ContainsFunc(names, func(name string) bool { return turnsIn(row, name) != nil })
}

func (c completer) completion(row fields) (example, error) {
	if !c.isConversation(row, "prompt", "completion") {
		prompt, promptErr := row.text("prompt")
		completion, completionErr := row.text("completion")
		return c.completed(c.textCompletions(prompt, completion), nil)[0], cmp.Or(promptErr, completionErr)
	}
	prompt, completion, err := c.readCompletion(row)
	if err != nil {
		return example{}, err
	}
	ids, remarks, err := c.chat.completions(prompt, []string{"completion"}, completion)
	if err != nil {
		return example{}, err
	}
	return c.completed(ids, remarks)[0], nil
}

func (c completer) readCompletion(row fields) (prompt conversation, completion []message, err error) {
	turns, promptErr := readTurnsOrText(row, "prompt", userRole)
	completion, completionErr := readTurnsOrText(row, "completion", assistantRole)
	if err := cmp.Or(promptErr, completionErr, c.chatErr); err != nil {
		return prompt, nil, err
	}
	prompt, err = conversationAround(row, turns)
	return prompt, completion, err
}

// textCompletions tokenises a prompt, and the prompt with each answer and its EOS.
func (c completer) textCompletions(prompt string, answers ...string) [][]int32 {
	before, after := c.tok.Affixes()
	ids, eos := [][]int32{slices.Concat(before, c.tok.Encode(prompt), after)}, ""
	if len(c.eos) > 0 {
		eos = c.tok.SpecialTokens()["eos_token"]
	}
	for _, answer := range answers {
		ids = append(ids, slices.Concat(before, c.tok.Encode(prompt+strings.TrimSuffix(answer, eos)+eos), after))
	}
	return ids
}

// completed takes a prompt's ids and then each whole sequence's. All answers start where any of them leaves the prompt.
func (c completer) completed(ids [][]int32, remarks []string) []example {
	prompt, sequences := ids[0], ids[1:]
	n := len(prompt)
	for _, sequence := range sequences {
		n = min(n, lists.CommonPrefixLen(prompt, sequence))
	}
	if !isBlank(c.tok.Decode(prompt[n:])) {
		remarks = append(remarks, "some prompts end in other tokens alone than before their answers, which then start where the two differ")
	}
	examples := make([]example, len(sequences))
	for i, sequence := range sequences {
		examples[i].add(promptToken, sequence[:n]...)
		examples[i].add(answerToken, sequence[n:]...)
		c.markEnd(&examples[i])
	}
	examples[0].remarks = remarks
	return examples
}

var closingTag = regexp.MustCompile(`<[^<>\s]{1,32}>$`)

// markEnd finds the end token of the answer that out ends in, if only blanks follow it.
func (e textEncoder) markEnd(out *example) {
	for i := len(out.IDs) - 1; i >= 0 && out.kinds[i] == answerToken; i-- {
		if text := e.tok.Decode(out.IDs[i : i+1]); !isBlank(text) {
			if e.tok.LeadingSpecial(text) > 0 || closingTag.MatchString(strings.TrimSpace(e.tok.Decode(out.IDs[max(0, i-33):i+1]))) {
				out.kinds[i] = endToken
			}
			return
		}
		out.kinds[i] = markerToken
	}
}
