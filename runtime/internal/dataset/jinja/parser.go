package jinja

import "slices"

// parser turns tokens into closures.
type parser struct {
	template    *Template
	tokens      []token
	line, depth int
	inLoop      bool
}

func (p *parser) next() token {
	t := p.tokens[0]
	if p.line = t.line; t.kind != endToken {
		p.tokens = p.tokens[1:]
	}
	return t
}

// at reports whether the next token is one of these symbols or names.
func (p *parser) at(words ...string) bool {
	t := p.tokens[0]
	return (t.kind == symbolToken || t.kind == nameToken) && slices.Contains(words, t.text)
}

// atPair is at for the next two tokens.
func (p *parser) atPair(kind tokenKind, second string) bool {
	return p.tokens[0].kind == kind && p.tokens[1].kind != textToken && p.tokens[1].text == second
}

func (p *parser) skip(word string) bool {
	found := p.at(word)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(word string) {
	if !p.skip(word) {
		fail("expected %s, not %.40s", word, p.next().text)
	}
}

func (p *parser) name() string {
	t := p.next()
	if t.kind != nameToken {
		fail("expected a name, not %.40s", t.text)
	}
	p.template.words[t.text] = true
	return t.text
}

// commaList parses items up to closer.
func (p *parser) commaList(closer string, item func()) {
	for !p.skip(closer) {
		if item(); !p.at(closer) {
			p.expect(",")
		}
	}
}

// descend guards recursion. Defer what it returns.
func (p *parser) descend() (ascend func()) {
	p.depth++
	checkDepth(p.depth)
	return func() { p.depth-- }
}
