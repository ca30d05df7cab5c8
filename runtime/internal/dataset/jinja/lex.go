package jinja

import (
	"regexp"
	"strconv"
	"strings"
)

type tokenKind int

const (
	textToken   tokenKind = iota
	symbolToken           // an operator, or a tag's delimiter
	nameToken
	stringToken
	numberToken
	endToken
)

type token struct {
	kind tokenKind
	text string
	line int
}

var (
	tagOpener = regexp.MustCompile(`\{[{%#][-+]?`)
	rawOpener = regexp.MustCompile(`^\s*raw\s*(-%\}\s*|%\})`)
	rawCloser = regexp.MustCompile(`\{%([-+]?)\s*endraw\s*([-+]?%\})`)
	closers   = map[byte]*regexp.Regexp{'{': regexp.MustCompile(`^-?\}\}`), '%': regexp.MustCompile(`^[-+]?%\}`)}
	lexemes   = []struct {
		kind    tokenKind
		pattern *regexp.Regexp
	}{
		{nameToken, regexp.MustCompile(`^[\pL_][\pL\d_]*`)},
		{stringToken, regexp.MustCompile(`(?s)^(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")`)},
		{numberToken, regexp.MustCompile(`^\d+(?:_\d+)*(?:\.\d+)?(?:[eE][-+]?\d+)?`)},
		{symbolToken, regexp.MustCompile(`^(?://|\*\*|[=!<>]=|[-+*/%~\[\](){}<>=.:|,])`)},
	}
	stringEscape = regexp.MustCompile(`(?s)\\(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[0-7]{1,3}|.)`)
	lineEndings  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

type lexer struct {
	rest        string
	line        *int
	atLineStart bool
	tokens      []token
}

func lex(source string, line *int) []token {
	*line = 1
	l := lexer{rest: strings.TrimSuffix(lineEndings.Replace(source), "\n"), line: line, atLineStart: true}
	for at := tagOpener.FindStringIndex(l.rest); at != nil; at = tagOpener.FindStringIndex(l.rest) {
		opener := l.rest[at[0]:at[1]]
		l.text(at[0], opener)
		l.take(len(opener))
		switch {
		case opener[1] == '#':
			l.comment()
		case opener[1] == '%' && rawOpener.MatchString(l.rest):
			l.raw()
		default:
			l.tag(opener[:2])
		}
	}
	l.emit(textToken, l.take(len(l.rest)))
	l.emit(endToken, "the end of the template")
	return l.tokens
}

func (l *lexer) emit(kind tokenKind, text string) {
	l.tokens = append(l.tokens, token{kind, text, *l.line})
}

func (l *lexer) take(n int) string {
	taken := l.rest[:n]
	if l.rest = l.rest[n:]; n > 0 {
		*l.line += strings.Count(taken, "\n")
		l.atLineStart = taken[n-1] == '\n'
	}
	return taken
}

func (l *lexer) skipSpace() { l.take(len(l.rest) - len(strings.TrimLeftFunc(l.rest, isSpace))) }

// text takes the n bytes before a tag, less the whitespace that its opener removes.
func (l *lexer) text(n int, opener string) {
	startsLine := l.atLineStart
	text := l.take(n)
	lastLine := strings.LastIndex(text, "\n") + 1
	switch {
	case strings.HasSuffix(opener, "-"):
		text = strings.TrimRightFunc(text, isSpace)
	case (opener == "{%" || opener == "{#") && (lastLine > 0 || startsLine) && strings.TrimFunc(text[lastLine:], isSpace) == "":
		text = text[:lastLine]
	}
	if text != "" {
		l.emit(textToken, text)
	}
}

// trimAfter takes the whitespace that a tag's closer removes.
func (l *lexer) trimAfter(closer string) {
	switch {
	case closer[0] == '-':
		l.skipSpace()
	case closer[0] != '+' && closer != "}}" && strings.HasPrefix(l.rest, "\n"):
		l.take(1)
	}
}

func (l *lexer) comment() {
	end := strings.Index(l.rest, "#}")
	if end < 0 {
		fail("the comment is not closed")
	}
	l.trimAfter(l.take(end + 2)[max(0, end-1):])
}

func (l *lexer) raw() {
	l.take(len(rawOpener.FindString(l.rest)))
	at := rawCloser.FindStringSubmatchIndex(l.rest)
	if at == nil {
		fail("the raw block is not closed")
	}
	closer := l.rest[at[4]:at[5]]
	l.text(at[0], l.rest[at[0]:at[3]])
	l.take(at[1] - at[0])
	l.trimAfter(closer)
}

func (l *lexer) tag(opener string) {
	l.emit(symbolToken, opener)
	for braces := 0; ; {
		l.skipSpace()
		if closer := closers[opener[1]].FindString(l.rest); closer != "" && braces == 0 {
			l.emit(symbolToken, strings.TrimLeft(l.take(len(closer)), "-+"))
			l.trimAfter(closer)
			return
		}
		switch l.lexeme() {
		case "{":
			braces++
		case "}":
			braces--
		}
	}
}

func (l *lexer) lexeme() string {
	for _, lexeme := range lexemes {
		if text := lexeme.pattern.FindString(l.rest); text != "" {
			l.emit(lexeme.kind, l.take(len(text)))
			return text
		}
	}
	if l.rest == "" || l.rest[0] == '\'' || l.rest[0] == '"' {
		fail("a tag or a string is not closed")
	}
	fail("unexpected %.10q", l.rest)
	return ""
}

func unquote(literal string) string {
	return stringEscape.ReplaceAllStringFunc(literal[1:len(literal)-1], func(escape string) string {
		if code, err := strconv.ParseInt(escape[1:], 8, 32); err == nil {
			return string(rune(code))
		}
		if char, _, _, err := strconv.UnquoteChar(escape, 0); err == nil {
			return string(char)
		}
		switch next := escape[1]; {
		case next == '\n':
			return ""
		case next == '\'' || next == '"':
			return escape[1:]
		case next >= 0x80 || strings.IndexByte("xuUN", next) >= 0:
			fail("the escape %s is not supported", escape)
		}
		return escape
	})
}
