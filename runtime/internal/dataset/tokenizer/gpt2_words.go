package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

var contractions = []string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}

// splitGPT2Words cuts text as the pattern built into the ByteLevel pre-tokenizer does.
// A regular expression would take half the time of preparing a dataset.
func splitGPT2Words(text string, emit func(string)) {
	for text != "" {
		length := gpt2WordLength(text)
		emit(text[:length])
		text = text[length:]
	}
}

func gpt2WordLength(text string) int {
	for _, contraction := range contractions {
		if strings.HasPrefix(text, contraction) {
			return len(contraction)
		}
	}
	word := strings.TrimPrefix(text, " ")
	if word == "" {
		return len(text)
	}
	first, _ := utf8.DecodeRuneInString(word)
	kind := kindOf(first)
	rest := strings.TrimLeftFunc(word, func(r rune) bool { return kindOf(r) == kind })
	length := len(text) - len(rest)
	// The last of several blanks is left for the word after them.
	if _, last := utf8.DecodeLastRuneInString(text[:length]); kind == blank && rest != "" && last < length {
		return length - last
	}
	return length
}

type characterKind int

const (
	letter characterKind = iota
	number
	blank
	symbol
)

func kindOf(r rune) characterKind {
	switch {
	case unicode.IsLetter(r):
		return letter
	case unicode.IsNumber(r):
		return number
	case unicode.IsSpace(r):
		return blank
	}
	return symbol
}
