package jinja

import (
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

type expression func(s *scope) any

func constant(value any) expression { return func(*scope) any { return value } }

func evaluate(expressions []expression, s *scope) []any {
	return lists.Map(expressions, func(e expression) any { return e(s) })
}

// bareTuple parses one item, or several with commas between them.
func (p *parser) bareTuple(item func() expression) expression {
	items := []expression{item()}
	if !p.at(",") {
		return items[0]
	}
	for p.skip(",") && !p.at(")", "}}", "%}") {
		items = append(items, item())
	}
	return func(s *scope) any { return tuple(evaluate(items, s)) }
}

func (p *parser) expression() expression {
	defer p.descend()()
	e := p.or()
	for p.skip("if") {
		yes, condition, no := e, p.or(), constant(undefined{"the missing else"})
		if p.skip("else") {
			no = p.expression()
		}
		e = func(s *scope) any {
			if isTrue(condition(s)) {
				return yes(s)
			}
			return no(s)
		}
	}
	return e
}

func (p *parser) or() expression {
	return p.logical("or", func() expression { return p.logical("and", p.not) })
}

func (p *parser) logical(word string, operand func() expression) expression {
	e := operand()
	for p.skip(word) {
		left, right := e, operand()
		e = func(s *scope) any {
			if value := left(s); isTrue(value) == (word == "or") {
				return value
			}
			return right(s)
		}
	}
	return e
}

func (p *parser) not() expression {
	if !p.skip("not") {
		return p.comparison()
	}
	defer p.descend()()
	return negation(p.not())
}

func negation(e expression) expression { return func(s *scope) any { return !isTrue(e(s)) } }

func (p *parser) comparison() expression {
	first := p.binary(0)
	var relations []func(a, b any) bool
	var operands []expression
	for p.at("==", "!=", "<", "<=", ">", ">=", "in") || p.at("not") && p.atPair(nameToken, "in") {
		operator := p.next().text
		if operator == "not" {
			operator += " " + p.next().text
		}
		relations, operands = append(relations, relation(operator)), append(operands, p.binary(0))
	}
	if operands == nil {
		return first
	}
	return func(s *scope) any {
		left := first(s)
		for i, holds := range relations {
			right := operands[i](s)
			if !holds(left, right) {
				return false
			}
			left = right
		}
		return true
	}
}

// precedence lists the binary operators from the loosest.
var precedence = [][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

func (p *parser) binary(level int) expression {
	if level == len(precedence) {
		return p.filters(p.unary())
	}
	e := p.binary(level + 1)
	for p.at(precedence[level]...) {
		left, operator, right := e, p.next().text, p.binary(level+1)
		e = func(s *scope) any { return operate(operator, left(s), right(s)) }
	}
	return e
}

func (p *parser) unary() expression {
	if !p.at("-", "+") {
		return p.postfix(p.primary())
	}
	defer p.descend()()
	sign, operand := map[string]int{"-": -1, "+": 1}[p.next().text], p.unary()
	return func(s *scope) any { return arithmetic("*", sign, operand(s)) }
}

var literals = map[string]any{"true": true, "True": true, "false": false, "False": false, "none": nil, "None": nil}

func (p *parser) primary() expression {
	switch t := p.next(); {
	case t.kind == nameToken:
		if value, ok := literals[t.text]; ok {
			return constant(value)
		}
		p.template.words[t.text] = true
		return func(s *scope) any { return s.get(t.text) }
	case t.kind == stringToken:
		parts := []string{unquote(t.text)}
		for p.tokens[0].kind == stringToken {
			parts = append(parts, unquote(p.next().text))
		}
		text := strings.Join(parts, "")
		p.template.words[text] = true
		return constant(text)
	case t.kind == numberToken:
		return constant(parseNumber(t.text))
	case t.text == "(":
		if p.skip(")") {
			return constant(tuple{})
		}
		e := p.bareTuple(p.expression)
		p.expect(")")
		return e
	case t.text == "[":
		var items []expression
		p.commaList("]", func() { items = append(items, p.expression()) })
		return func(s *scope) any { return evaluate(items, s) }
	case t.text == "{":
		return p.dict()
	default:
		fail("expected a value, not %.40s", t.text)
		return nil
	}
}

func parseNumber(text string) any {
	text = strings.ReplaceAll(text, "_", "")
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	x, err := strconv.ParseFloat(text, 64)
	if err != nil || !strings.ContainsAny(text, ".eE") {
		fail("the number %.40s is too large", text)
	}
	return x
}

func (p *parser) dict() expression {
	var keys, values []expression
	p.commaList("}", func() {
		keys = append(keys, p.expression())
		p.expect(":")
		values = append(values, p.expression())
	})
	return func(s *scope) any {
		dict := ordered.Map{}
		for i, key := range keys {
			put(&dict, key(s), values[i](s))
		}
		return dict
	}
}

func (p *parser) postfix(e expression) expression {
	for {
		switch object := e; {
		case p.at("("):
			e = p.call(object)
		case p.skip("["):
			e = p.subscript(object)
		case !p.skip("."):
			return e
		case p.tokens[0].kind == numberToken:
			index := as[int](parseNumber(p.next().text), "an index")
			e = func(s *scope) any { return item(object(s), index) }
		default:
			name := p.name()
			e = func(s *scope) any { return attribute(object(s), name) }
		}
	}
}

func (p *parser) subscript(object expression) expression {
	bounds := []expression{constant(nil), constant(nil), constant(nil)}
	colons := 0
	if !p.at(":") {
		bounds[0] = p.expression()
	}
	for colons < 2 && p.skip(":") {
		if colons++; !p.at(":", "]") {
			bounds[colons] = p.expression()
		}
	}
	p.expect("]")
	if colons == 0 {
		return func(s *scope) any { return item(object(s), bounds[0](s)) }
	}
	return func(s *scope) any { return slice(object(s), bounds[0](s), bounds[1](s), bounds[2](s)) }
}

func (p *parser) call(callee expression) expression {
	args := p.arguments()
	return func(s *scope) any { return as[function](callee(s), "a function")(args(s)) }
}

// arguments parses a list in parentheses, if one is next.
func (p *parser) arguments() func(*scope) arguments {
	var parts []func(*scope, *arguments)
	if p.skip("(") {
		p.commaList(")", func() { parts = append(parts, p.argument()) })
	}
	return func(s *scope) (a arguments) {
		for _, add := range parts {
			add(s, &a)
		}
		return a
	}
}

func (p *parser) argument() func(*scope, *arguments) {
	switch {
	case p.skip("*"):
		list := p.expression()
		return func(s *scope, a *arguments) { a.positional = concatenateLists(a.positional, iterate(list(s))) }
	case p.skip("**"):
		dict := p.expression()
		return func(s *scope, a *arguments) {
			for _, item := range as[ordered.Map](dict(s), "a dict") {
				a.name(asString(item.Key), item.Value)
			}
		}
	case p.atPair(nameToken, "="):
		name := p.name()
		p.next()
		value := p.expression()
		return func(s *scope, a *arguments) { a.name(name, value(s)) }
	}
	value := p.expression()
	return func(s *scope, a *arguments) { a.positional = append(a.positional, value(s)) }
}

func (p *parser) filters(e expression) expression {
	for {
		switch {
		case p.skip("|"):
			e = p.filter(e)
		case p.skip("is"):
			e = p.test(e)
		default:
			return e
		}
	}
}

// filter fails on an unknown name only when it is reached, as Jinja does under a condition.
func (p *parser) filter(subject expression) expression {
	name, args := p.next().text, p.arguments()
	return func(s *scope) any { return applyFilter(name, subject(s), args(s)) }
}

func (p *parser) test(subject expression) expression {
	negated, name := p.skip("not"), p.next().text
	var args func(*scope) arguments
	if kind := p.tokens[0].kind; (kind != symbolToken && kind != endToken || p.at("[", "{")) && !p.at("else", "or", "and") {
		argument := p.postfix(p.primary())
		args = func(s *scope) arguments { return arguments{positional: []any{argument(s)}} }
	} else {
		args = p.arguments()
	}
	return func(s *scope) any { return applyTest(name, subject(s), args(s)) != negated }
}
