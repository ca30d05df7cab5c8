package data

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
)

const preferenceFormat = "preference"

var pairNames = []string{"chosen", "rejected"}

// preference reads pairs as TRL's DPOTrainer tokenises them. A row of ids needs no tokenizer.
type preference struct {
	completer
	textErr error
}

func (p preference) encode(row fields) (example, error) {
	switch {
	case row.has("prompt_ids") || row.has("chosen_ids") || row.has("rejected_ids"):
		if p.spec.ChatTemplate != "" || len(p.spec.ChatTemplateKwargs) > 0 {
			return example{}, errors.New("the pair is token ids already, so no chat template applies")
		}
		return p.fromIDs(row)
	case p.textErr != nil:
		return example{}, p.textErr
	case p.isConversation(row, "prompt", "chosen", "rejected"),
		!row.has("prompt") && row.firstSet("messages", "conversations", "instruction") != "": // LLaMA-Factory's shapes
		return p.fromTurns(row)
	}
	return p.fromText(row)
}

func (p preference) fromIDs(row fields) (example, error) {
	prompt, promptErr := row.integers("prompt_ids")
	side := func(name string) (example, error) {
		out := example{openEnded: true}
		ids, err := row.integers(name)
		if err == nil && len(ids) == 0 {
			err = fmt.Errorf("the field %q is empty", name)
		}
		out.add(promptToken, prompt...)
		out.add(answerToken, ids...)
		markEOS(&out, p.tok)
		return out, err
	}
	chosen, chosenErr := side("chosen_ids")
	rejected, rejectedErr := side("rejected_ids")
	chosen.rejected = &rejected
	return chosen, cmp.Or(promptErr, chosenErr, rejectedErr)
}

func (p preference) fromText(row fields) (example, error) {
	chosen, chosenErr := row.text("chosen")
	rejected, rejectedErr := row.text("rejected")
	prompt, promptErr := row.optionalText("prompt")
	if err := cmp.Or(promptErr, chosenErr, rejectedErr); err != nil {
		return example{}, err
	}
	if !row.has("prompt") {
		if prompt = sharedText(chosen, rejected); prompt == "" {
			return example{}, row.mismatch("prompt", "text")
		}
		chosen, rejected = chosen[len(prompt):], rejected[len(prompt):]
	}
	return p.pair(p.textCompletions(prompt, chosen, rejected), nil)
}

// sharedText is the prompt that TRL's extract_prompt finds. A space before the first difference goes with the answers.
func sharedText(chosen, rejected string) string {
	a, b := []rune(chosen), []rune(rejected)
	n := lists.CommonPrefixLen(a, b)
	if n == min(len(a), len(b)) {
		return string(a[:max(0, n-1)])
	}
	return strings.TrimSuffix(string(a[:n]), " ")
}

func (p preference) fromTurns(row fields) (example, error) {
	chosen, chosenErr := readTurnsOrText(row, "chosen", assistantRole)
	rejected, rejectedErr := readTurnsOrText(row, "rejected", assistantRole)
	if err := cmp.Or(chosenErr, rejectedErr, p.chatErr); err != nil {
		return example{}, err
	}
	shared := 0
	for shared < min(len(chosen), len(rejected))-1 && reflect.DeepEqual(chosen[shared], rejected[shared]) {
		shared++
	}
	prompt, shared, err := readPairPrompt(row, chosen[:shared])
	if err != nil {
		return example{}, err
	}
	conv, err := conversationAround(row, prompt)
	if err != nil {
		return example{}, err
	}
	ids, remarks, err := p.chat.completions(conv, pairNames, chosen[shared:], rejected[shared:])
	if err != nil {
		return example{}, err
	}
	return p.pair(ids, remarks)
}

// readPairPrompt also says how many of each answer's turns repeat the prompt. shared is what both answers start with.
func readPairPrompt(row fields, shared []message) (prompt []message, repeated int, err error) {
	switch {
	case row.has("prompt"):
		prompt, err = readTurnsOrText(row, "prompt", userRole)
	case row.has("instruction"):
		prompt, err = readInstruction(row)
	case row.has("messages") && len(shared) == 0:
		prompt, err = readTurns(row, "messages")
	case row.has("conversations") && len(shared) == 0:
		prompt, err = readTurns(row, "conversations")
	case len(shared) == 0:
		err = errors.New(`the field "prompt" is missing, and "chosen" and "rejected" start with no turn in common`)
	}
	if err != nil || len(shared) == 0 || (prompt != nil && shared[0].role == assistantRole) {
		return prompt, 0, err
	}
	// UltraFeedback and its like give the prompt on its own, and in both answers too.
	for _, m := range prompt {
		if !slices.ContainsFunc(shared, func(other message) bool { return strings.TrimSpace(other.text()) == strings.TrimSpace(m.text()) }) {
			return nil, 0, errors.New(`the field "prompt" is not the one that "chosen" and "rejected" start with`)
		}
	}
	return shared, len(shared), nil
}

func (p preference) pair(ids [][]int32, remarks []string) (example, error) {
	sides := p.completed(ids, remarks)
	for i, side := range sides {
		if side.Targets() == 0 {
			return example{}, fmt.Errorf("the field %q adds no token to the prompt", pairNames[i])
		}
	}
	chosen, rejected := sides[0], sides[1]
	chosen.rejected = &rejected
	return chosen, nil
}
