// Package jinja renders chat templates as transformers sets up Python's Jinja: sandboxed, with trim_blocks,
// lstrip_blocks, loop controls and generation tags. What it cannot render as Python would is an error.
//
// It is ours because Go's Jinja libraries render many real templates differently, and say nothing.
package jinja

import (
	"fmt"
	"strings"
	"time"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

const (
	maxSourceBytes = 1 << 20
	maxTextBytes   = 128 << 20
	maxDepth       = 200     // of tags, expressions, calls and values
	maxSteps       = 1 << 22 // loop iterations and macro calls in one rendering
)

// Template is safe for concurrent use.
type Template struct {
	body       statement
	words      map[string]bool
	generation bool
	now        time.Time // one for all renderings, so that they agree across midnight
}

// Span is a range of bytes.
type Span struct{ Start, End int }

// Output is a rendering.
type Output struct {
	Text      string
	Generated []Span // by generation blocks
	ReadClock bool
}

// Compile parses a template.
func Compile(source string) (_ *Template, err error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxSourceBytes>>20)
	}
	p := parser{template: &Template{words: map[string]bool{}, now: time.Now()}}
	defer catch(&err, &p.line)
	p.tokens = lex(source, &p.line)
	p.template.body, _ = p.block()
	return p.template, nil
}

// Mentions reports whether the template has that name, attribute or string anywhere.
func (t *Template) Mentions(word string) bool { return t.words[word] }

// MarksGeneration reports whether the template has generation tags.
func (t *Template) MarksGeneration() bool { return t.generation }

// Render takes variables whose values are nil, bool, int, float64, string, []any or ordered.Map. The last of a name counts.
func (t *Template) Render(variables ordered.Map) (_ Output, err error) {
	r := &rendering{now: t.now}
	r.out = &r.text
	defer catch(&err, &r.line)
	top := &scope{rendering: r}
	for _, v := range variables {
		top.set(toText(v.Key), v.Value)
	}
	t.body(top)
	r.Text = r.text.String()
	return r.Output, nil
}

// rendering is the state of one call of Render.
type rendering struct {
	Output
	text               strings.Builder
	out                *strings.Builder // text, unless a macro or a set block is capturing
	now                time.Time
	line, steps, depth int
}

func (r *rendering) write(text string) {
	checkSize(r.out.Len() + len(text))
	r.out.WriteString(text)
}

func (r *rendering) step() {
	if r.steps++; r.steps > maxSteps {
		fail("it takes over %d steps", maxSteps)
	}
}

// scope holds the variables of the template, of one loop iteration or of one call.
type scope struct {
	*rendering
	outer     *scope
	variables []variable
}

type variable struct {
	name  string
	value any
}

func (s *scope) inner() *scope { return &scope{rendering: s.rendering, outer: s} }

func (s *scope) set(name string, value any) {
	for i := range s.variables {
		if s.variables[i].name == name {
			s.variables[i].value = value
			return
		}
	}
	s.variables = append(s.variables, variable{name, value})
}

func (s *scope) get(name string) any {
	for at := s; at != nil; at = at.outer {
		for _, v := range at.variables {
			if v.name == name {
				return v.value
			}
		}
	}
	return s.global(name)
}

// capture gives what body writes.
func (s *scope) capture(body statement) string {
	var text strings.Builder
	outer := s.out
	s.out = &text
	body(s)
	s.out = outer
	return text.String()
}

// failure unwinds the parser or a rendering, as Python's exceptions do. It never leaves the package.
type failure string

func fail(format string, args ...any) { panic(failure(fmt.Sprintf(format, args...))) }

func catch(err *error, line *int) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = fmt.Errorf("line %d: %s", *line, string(cause))
	default:
		panic(cause)
	}
}

func checkSize(bytes int) {
	if bytes > maxTextBytes {
		fail("it makes over %d MiB of text", maxTextBytes>>20)
	}
}

func checkDepth(depth int) {
	if depth > maxDepth {
		fail("it nests over %d levels deep", maxDepth)
	}
}
