package diag

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agext/levenshtein"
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
	nearest, least := "", min(len(given), max(3, len(given)/3+1))
	for _, choice := range choices {
		if distance := levenshtein.Distance(given, strings.ToLower(choice), nil); distance < least {
			nearest, least = choice, distance
		}
	}
	return nearest
}

// Or quotes words and joins them as alternatives.
func Or(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = strconv.Quote(word)
	}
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
