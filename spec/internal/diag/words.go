package diag

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agext/levenshtein"

	"github.com/trainspec/trainspec/internal/lists"
)

const maxChoicesListed = 12

// Suggest returns a sentence, with a leading space, that offers the nearest choice or else lists them.
func Suggest(given string, choices []string) string {
	if nearest := Nearest(given, choices); nearest != "" {
		return fmt.Sprintf(" Did you mean %q?", nearest)
	}
	if len(choices) == 0 || len(choices) > maxChoicesListed {
		return ""
	}
	return fmt.Sprintf(" Use %s.", Or(choices))
}

// Nearest is the choice that given is most likely a slip for, or "".
func Nearest(given string, choices []string) string {
	given = strings.ToLower(Shorten(given, maxSnippetWidth))
	nearest, least := "", min(len(given), len(given)/4+2)
	for _, choice := range choices {
		if d := distance(given, strings.ToLower(choice)); d < least {
			nearest, least = choice, d
		}
	}
	return nearest
}

// distance counts two swapped letters as one slip.
func distance(a, b string) int {
	edits := levenshtein.Distance(a, b, nil)
	if edits == 2 && slices.Equal(slices.Sorted(slices.Values([]rune(a))), slices.Sorted(slices.Values([]rune(b)))) {
		return 1
	}
	return edits
}

// Or quotes words and joins them as alternatives.
func Or(words []string) string {
	quoted := lists.Map(words, strconv.Quote)
	last := len(quoted) - 1
	if last < 1 {
		return strings.Join(quoted, "")
	}
	return strings.Join(quoted[:last], ", ") + " or " + quoted[last]
}

// Shorten cuts text to at most width characters.
func Shorten(text string, width int) string {
	count := 0
	for offset := range text {
		if count++; count > width {
			return text[:offset] + "…"
		}
	}
	return text
}

// SparseLog is the usual reason why a trainer has not logged what it could.
const SparseLog = "If it logs only every so many steps, as transformers' Trainer does by logging_steps, it may have ended before the first of those."
