package tokenizer

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// addedToken is matched whole, before the text around it is split into words.
type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	LStrip     bool   `json:"lstrip"`
	RStrip     bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
	Special    bool   `json:"special"`
}

// addedTokens holds tokens by their first byte, longest first.
type addedTokens [256][]*addedToken

// indexAddedTokens separates the tokens matched in raw text from those matched after normalising.
func indexAddedTokens(tokens []addedToken, normalize func(string) string) (raw, normalized *addedTokens) {
	raw, normalized = new(addedTokens), new(addedTokens)
	for _, token := range tokens {
		index := raw
		if token.Normalized {
			index, token.Content = normalized, normalize(token.Content)
		}
		if token.Content != "" {
			index[token.Content[0]] = append(index[token.Content[0]], &token)
		}
	}
	for _, candidates := range slices.Concat(raw[:], normalized[:]) {
		slices.SortStableFunc(candidates, func(a, b *addedToken) int { return len(b.Content) - len(a.Content) })
	}
	return raw, normalized
}

func (a *addedTokens) longestAt(text string) *addedToken {
	if text == "" {
		return nil
	}
	for _, token := range a[text[0]] {
		if strings.HasPrefix(text, token.Content) {
			return token
		}
	}
	return nil
}

// part is an added token, or a stretch of text without one.
type part struct {
	Span
	added *addedToken
}

// split cuts text at its added tokens, leftmost and longest first.
func (a *addedTokens) split(text string) iter.Seq[part] {
	return func(yield func(part) bool) {
		done := 0
		for at := 0; at < len(text); {
			token := a.longestAt(text[at:])
			if token == nil {
				at++
				continue
			}
			match := Span{at, at + len(token.Content)}
			at = match.End
			if token.SingleWord && touchesWord(text, match) {
				continue
			}
			match = token.withSpaces(text, match)
			if done < match.Start && !yield(part{Span: Span{done, match.Start}}) {
				return
			}
			if !yield(part{match, token}) {
				return
			}
			done = match.End
		}
		if done < len(text) {
			yield(part{Span: Span{done, len(text)}})
		}
	}
}

// withSpaces widens a match over the whitespace that the token swallows.
func (t *addedToken) withSpaces(text string, match Span) Span {
	if t.LStrip {
		match.Start = len(strings.TrimRightFunc(text[:match.Start], unicode.IsSpace))
	}
	if t.RStrip {
		match.End = len(text) - len(strings.TrimLeftFunc(text[match.End:], unicode.IsSpace))
	}
	return match
}

func touchesWord(text string, match Span) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:match.Start])
	after, _ := utf8.DecodeRuneInString(text[match.End:])
	return isWordChar(before) || isWordChar(after)
}

func isWordChar(r rune) bool {
	return unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Nl, unicode.Pc, unicode.Other_Alphabetic, unicode.Join_Control)
}
