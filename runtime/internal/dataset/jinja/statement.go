package jinja

import "github.com/trainspec/trainspec/internal/lists"

// flow is how a statement ends.
type flow int

const (
	onward flow = iota
	breakLoop
	continueLoop
)

type statement func(s *scope) flow

// block parses up to one of the tags in ends, whose name it takes and returns. With none, it parses all.
func (p *parser) block(ends ...string) (body statement, end string) {
	defer p.descend()()
	var statements []statement
	var lines []int
	for end == "" {
		t := p.next()
		lines = append(lines, t.line)
		switch {
		case t.kind == endToken && len(ends) > 0:
			fail("%s is missing", ends[0])
		case t.kind == endToken:
			end = t.text
		case t.kind == textToken:
			statements = append(statements, printing(constant(t.text)))
		case t.text == "{{":
			statements = append(statements, printing(p.bareTuple(p.expression)))
			p.expect("}}")
		case p.at(ends...):
			end = p.next().text
		default:
			statements = append(statements, p.tag())
			p.expect("%}")
		}
	}
	return func(s *scope) flow {
		for i, run := range statements {
			s.line = lines[i]
			if f := run(s); f != onward {
				return f
			}
		}
		return onward
	}, end
}

// body parses the end of a tag and the block after it.
func (p *parser) body(ends ...string) (statement, string) {
	p.expect("%}")
	return p.block(ends...)
}

// closedBody is a body that break and continue cannot leave.
func (p *parser) closedBody(end string) statement {
	defer func(inLoop bool) { p.inLoop = inLoop }(p.inLoop)
	p.inLoop = false
	body, _ := p.body(end)
	return body
}

func printing(value expression) statement {
	return func(s *scope) flow {
		s.write(toText(value(s)))
		return onward
	}
}

func (p *parser) tag() statement {
	switch name := p.next().text; name {
	case "if":
		return p.ifTag()
	case "for":
		return p.forTag()
	case "set":
		return p.setTag()
	case "macro":
		return p.macroTag()
	case "generation":
		return p.generationTag()
	case "filter":
		return printing(p.filteredBody(p.filter, "endfilter"))
	case "break", "continue":
		if !p.inLoop {
			fail("%s is outside a loop", name)
		}
		f := map[string]flow{"break": breakLoop, "continue": continueLoop}[name]
		return func(*scope) flow { return f }
	default:
		fail("the tag %.40q is not supported here", name)
		return nil
	}
}

func (p *parser) ifTag() statement {
	var conditions []expression
	var bodies []statement
	for end := "elif"; end != "endif"; {
		condition, ends := constant(true), []string{"endif"}
		if end == "elif" {
			condition, ends = p.bareTuple(p.or), append(ends, "elif", "else")
		}
		var body statement
		body, end = p.body(ends...)
		conditions, bodies = append(conditions, condition), append(bodies, body)
	}
	return func(s *scope) flow {
		for i, condition := range conditions {
			if isTrue(condition(s)) {
				return bodies[i](s)
			}
		}
		return onward
	}
}

// target parses what for or set assigns to.
func (p *parser) target() func(s *scope, value any) {
	defer p.descend()()
	var parts []func(*scope, any)
	for more := true; more; more = p.skip(",") {
		if p.skip("(") {
			parts = append(parts, p.target())
			p.expect(")")
			continue
		}
		name := p.name()
		if !p.skip(".") {
			parts = append(parts, func(s *scope, value any) { s.set(name, value) })
			continue
		}
		field := p.name()
		parts = append(parts, func(s *scope, value any) { put(&as[*namespace](s.get(name), "a namespace").Map, field, value) })
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return func(s *scope, value any) {
		values := iterate(value)
		if len(values) != len(parts) {
			fail("cannot unpack %d values into %d", len(values), len(parts))
		}
		for i, assign := range parts {
			assign(s, values[i])
		}
	}
}

func (p *parser) forTag() statement {
	assign := p.target()
	p.expect("in")
	source := p.bareTuple(p.or)
	var condition expression
	if p.skip("if") {
		condition = p.expression()
	}
	inLoop := p.inLoop
	p.inLoop = true
	body, end := p.body("endfor", "else")
	p.inLoop = inLoop
	otherwise := func(*scope) flow { return onward }
	if end == "else" {
		otherwise, _ = p.body("endfor")
	}
	return func(s *scope) flow {
		bind := func(item any) *scope {
			s.step()
			inner := s.inner()
			assign(inner, item)
			return inner
		}
		items := iterate(source(s))
		if condition != nil {
			items = lists.Filter(items, func(item any) bool { return isTrue(condition(bind(item))) })
		}
		finished := false // Jinja runs else unless some iteration reached the body's end
		for i, item := range items {
			inner := bind(item)
			inner.set("loop", &loop{items, i})
			f := body(inner)
			if finished = finished || f == onward; f == breakLoop {
				break
			}
		}
		if finished {
			return onward
		}
		return otherwise(s.inner())
	}
}

func (p *parser) setTag() statement {
	assign := p.target()
	var value expression
	if p.skip("=") {
		value = p.bareTuple(p.expression)
	} else {
		value = p.filteredBody(func(e expression) expression { return e }, "endset")
	}
	return func(s *scope) flow {
		assign(s, value(s))
		return onward
	}
}

// filteredBody parses a tag's filters, which come before the body that they apply to.
func (p *parser) filteredBody(first func(expression) expression, end string) expression {
	var body statement
	value := first(func(s *scope) any { return s.inner().capture(body) })
	for p.skip("|") {
		value = p.filter(value)
	}
	body = p.closedBody(end)
	return value
}

func (p *parser) macroTag() statement {
	name := p.name()
	var parameters []string
	var defaults []expression
	p.expect("(")
	p.commaList(")", func() {
		parameter := p.name()
		value := constant(undefined{parameter})
		if p.skip("=") {
			value = p.expression()
		}
		parameters, defaults = append(parameters, parameter), append(defaults, value)
	})
	body := p.closedBody("endmacro")
	return func(s *scope) flow {
		s.set(name, function(func(a arguments) any {
			s.step()
			s.depth++
			defer func() { s.depth-- }()
			checkDepth(s.depth)
			inner := s.inner()
			for i, value := range a.bind(parameters...) {
				if value == (omitted{}) {
					value = defaults[i](inner)
				}
				inner.set(parameters[i], value)
			}
			return inner.capture(body)
		}))
		return onward
	}
}

func (p *parser) generationTag() statement {
	p.template.generation = true
	body := p.closedBody("endgeneration")
	return func(s *scope) flow {
		if s.out != &s.text {
			fail("a generation block inside a macro or a set block has no place in the text")
		}
		start := s.text.Len()
		body(s.inner())
		s.Generated = append(s.Generated, Span{start, s.text.Len()})
		return onward
	}
}
