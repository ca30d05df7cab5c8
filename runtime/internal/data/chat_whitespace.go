package data

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// tagBody is the inside of a tag, in which a string may hold a closing delimiter.
const tagBody = `(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^'"])*?`

var (
	jinjaTag    = regexp.MustCompile(`(?s)\{#.*?#\}|\{\{` + tagBody + `\}\}|\{%` + tagBody + `%\}`)
	jinjaOpener = regexp.MustCompile(`\{[{%#]`)
	rawTag      = regexp.MustCompile(`^\{%[-+]?\s*raw\b`)
	escape      = regexp.MustCompile(`\\(?:\\|x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8})`)
	quoter      = strings.NewReplacer(`\`, `\\`, `'`, `\'`, `"`, `\"`, "\n", `\n`)
)

// resolveWhitespace applies whitespace control as Python's Jinja does under trim_blocks and lstrip_blocks,
// and turns the text that is left into string expressions, on the same lines. Left to itself, the library
// trims text that is not next to the tag: it loses the newline of "{% if x %}{{ y }}\n".
func resolveWhitespace(source string) (string, error) {
	// Python's Jinja reads every line ending as \n, and drops the template's last one.
	source = strings.TrimSuffix(strings.ReplaceAll(source, "\r\n", "\n"), "\n")
	tags := append(jinjaTag.FindAllString(source, -1), "")
	var out strings.Builder
	previous := ""
	for i, text := range jinjaTag.Split(source, -1) {
		next := tags[i]
		if jinjaOpener.MatchString(text) {
			return "", fmt.Errorf("the tag or string in %.40q is not closed", text)
		}
		if rawTag.MatchString(next) {
			return "", errors.New("raw blocks are not supported")
		}
		if text != "" {
			kept := trimAfterTag(previous, trimBeforeTag(text, next, i == 0))
			fmt.Fprintf(&out, "{{ '%s'%s }}", quoter.Replace(kept), strings.Repeat("\n", strings.Count(text, "\n")))
		}
		out.WriteString(plainTag(next))
		previous = next
	}
	return out.String(), nil
}

func trimBeforeTag(text, tag string, startsTemplate bool) string {
	lineStart := strings.LastIndex(text, "\n") + 1
	switch {
	case tag == "" || tag[2] == '+':
	case tag[2] == '-':
		return strings.TrimRightFunc(text, unicode.IsSpace)
	case isBlockTag(tag) && (lineStart > 0 || startsTemplate) && isBlank(text[lineStart:]):
		return text[:lineStart]
	}
	return text
}

func trimAfterTag(tag, text string) string {
	switch {
	case tag == "" || tag[len(tag)-3] == '+':
	case tag[len(tag)-3] == '-':
		return strings.TrimLeftFunc(text, unicode.IsSpace)
	case isBlockTag(tag):
		return strings.TrimPrefix(text, "\n")
	}
	return text
}

func isBlockTag(tag string) bool { return tag[1] != '{' }

// plainTag drops a tag's + markers and decodes its numeric escapes, neither of which the library knows.
func plainTag(tag string) string {
	if tag == "" {
		return ""
	}
	body := strings.TrimSuffix(strings.TrimPrefix(tag[2:len(tag)-2], "+"), "+")
	return tag[:2] + escape.ReplaceAllStringFunc(body, func(sequence string) string {
		char, _, _, err := strconv.UnquoteChar(sequence, 0)
		if err != nil {
			return sequence
		}
		return quoter.Replace(string(char))
	}) + tag[len(tag)-2:]
}
