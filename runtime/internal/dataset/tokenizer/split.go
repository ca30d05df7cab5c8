package tokenizer

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/dlclark/regexp2/v2"
)

// splitter is a pre-tokenizer: it cuts text into pieces that no token spans. Pieces may be empty.
type splitter func(text string, atStart bool, emit func(piece string))

// compileSplitters leaves ByteLevel's mapping of bytes to the model, which does it only for new words.
func compileSplitters(c *component) (splitters []splitter, byteLevel bool, err error) {
	for _, step := range c.steps() {
		if byteLevel {
			return nil, false, unsupported("pre-tokenizer", step.Type+" after ByteLevel")
		}
		var split splitter
		switch step.Type {
		case "ByteLevel":
			byteLevel = true
			split = byteLevelSplitter(step)
		case "Split":
			split, err = patternSplitter(step)
		case "Digits":
			split = digitSplitter(step.IndividualDigits)
		case "Metaspace":
			split, err = metaspaceSplitter(step)
		default:
			err = unsupported("pre-tokenizer", step.Type)
		}
		if err != nil {
			return nil, false, err
		}
		splitters = append(splitters, split)
	}
	return splitters, byteLevel, nil
}

func byteLevelSplitter(c *component) splitter {
	return func(text string, _ bool, emit func(string)) {
		if unlessFalse(c.AddPrefixSpace) && !strings.HasPrefix(text, " ") {
			text = " " + text
		}
		if unlessFalse(c.UseRegex) {
			splitGPT2Words(text, emit)
		} else {
			emit(text)
		}
	}
}

func patternSplitter(c *component) (splitter, error) {
	keepGaps := c.Behavior == "Isolated"
	switch {
	case !keepGaps && (c.Behavior != "Removed" || !c.Invert):
		return nil, unsupported("Split behavior", c.Behavior)
	case c.Pattern.Regex != nil:
		return regexSplitter(*c.Pattern.Regex, keepGaps)
	case c.Pattern.String != nil:
		return regexSplitter(regexp2.Escape(*c.Pattern.String), keepGaps)
	}
	return nil, errors.New("the Split pre-tokenizer has no pattern")
}

// regexSplitter emits each match and, if keepGaps, the text between matches.
func regexSplitter(pattern string, keepGaps bool) (splitter, error) {
	// In tokenizers' dialect, ^ and $ match at every line.
	re, err := regexp2.Compile(pattern, regexp2.Multiline, regexp2.OptionMaxBacktrackingStackSize(-1))
	if err != nil {
		return nil, fmt.Errorf("the Split pattern is not supported: %w", err)
	}
	return func(text string, _ bool, emit func(string)) {
		matches, _ := re.FindAllStringIndex(text, -1) // only a timeout or a stack limit fails, and neither is set
		done := 0
		for _, match := range matches {
			if keepGaps {
				emit(text[done:match[0]])
			}
			emit(text[match[0]:match[1]])
			done = match[1]
		}
		if keepGaps {
			emit(text[done:])
		}
	}, nil
}

func digitSplitter(individual bool) splitter {
	return splitWhere(func(previous, next rune) bool {
		wasDigit, isDigit := unicode.IsNumber(previous), unicode.IsNumber(next)
		return wasDigit != isDigit || (isDigit && individual)
	})
}

func metaspaceSplitter(c *component) (splitter, error) {
	scheme := c.PrependScheme
	if !unlessFalse(c.AddPrefixSpace) {
		scheme = "never"
	}
	switch {
	case c.Replacement != metaspace:
		return nil, unsupported("Metaspace replacement", c.Replacement)
	case scheme != "" && scheme != "always" && scheme != "first" && scheme != "never":
		return nil, unsupported("Metaspace prepend_scheme", scheme)
	}
	words := splitWhere(func(_, next rune) bool { return next == '▁' && unlessFalse(c.Split) })
	return func(text string, atStart bool, emit func(string)) {
		text = strings.ReplaceAll(text, " ", metaspace)
		if scheme != "never" && (scheme != "first" || atStart) && !strings.HasPrefix(text, metaspace) {
			text = metaspace + text
		}
		words(text, atStart, emit)
	}, nil
}

var splitBeforeMetaspaceRuns = splitWhere(func(previous, next rune) bool { return next == '▁' && previous != '▁' })

// splitWhere cuts between each two characters that isBoundary accepts.
func splitWhere(isBoundary func(previous, next rune) bool) splitter {
	return func(text string, _ bool, emit func(string)) {
		start, previous := 0, rune(0)
		for i, r := range text {
			if i > 0 && isBoundary(previous, r) {
				emit(text[start:i])
				start = i
			}
			previous = r
		}
		emit(text[start:])
	}
}
