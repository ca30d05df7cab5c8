package jinja

import (
	"regexp"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
)

type arguments struct {
	positional []any
	named      ordered.Map
}

func (a *arguments) name(name string, value any) {
	if a.named.Index(name) >= 0 {
		fail("the argument %s is given twice", name)
	}
	put(&a.named, name, value)
}

// omitted stands for a parameter that got no argument.
type omitted struct{}

// bind gives a value for each parameter, and refuses any other argument.
func (a arguments) bind(parameters ...string) []any {
	if len(a.positional) > len(parameters) {
		fail("expected at most %d arguments, not %d", len(parameters), len(a.positional))
	}
	values := slices.Repeat([]any{omitted{}}, len(parameters))
	copy(values, a.positional)
	for _, argument := range a.named {
		i := slices.Index(parameters, asString(argument.Key))
		if i < len(a.positional) {
			fail("the argument %s is not supported here", argument.Key)
		}
		values[i] = argument.Value
	}
	return values
}

// or gives an omitted argument its default.
func or(value, absent any) any {
	if value == (omitted{}) {
		return absent
	}
	return value
}

func isGiven(flag any) bool { return isTrue(or(flag, false)) }

func unsupported(name string) function {
	return func(arguments) any {
		fail("%s is not supported", name)
		return nil
	}
}

func (r *rendering) global(name string) any {
	switch name {
	case "raise_exception":
		return function(func(a arguments) any { panic(failure(toText(a.bind("message")[0]))) })
	case "strftime_now":
		return function(r.strftimeNow)
	case "range":
		return function(makeRange)
	case "dict":
		return function(func(a arguments) any { return makeDict(a) })
	case "namespace":
		return function(func(a arguments) any { return &namespace{makeDict(a)} })
	case "cycler", "joiner", "lipsum":
		return unsupported(name)
	}
	return undefined{name}
}

func makeDict(a arguments) ordered.Map {
	dict, source := ordered.Map{}, or(arguments{positional: a.positional}.bind("source")[0], ordered.Map{})
	if other, ok := source.(ordered.Map); ok {
		source = pairsOf(other)
	}
	for _, pair := range slices.Concat(iterate(source), pairsOf(a.named)) {
		parts := iterate(pair)
		if len(parts) != 2 {
			fail("a dict is made of pairs")
		}
		put(&dict, parts[0], parts[1])
	}
	return dict
}

func makeRange(a arguments) any {
	const maxRange = 100_000 // as in Jinja's sandbox
	v := a.bind("", "", "")
	if len(a.positional) == 1 {
		v[0], v[1] = 0, v[0]
	}
	numbers := view{}
	for i := range steps(asInt(v[0]), asInt(v[1]), asInt(or(v[2], 1))) {
		if numbers = append(numbers, i); len(numbers) > maxRange {
			fail("a range may have %d items", maxRange)
		}
	}
	return numbers
}

var (
	timeDirective = regexp.MustCompile(`%-?.?`)
	timeLayouts   = map[string]string{
		"Y": "2006", "y": "06", "m": "01", "-m": "1", "d": "02", "-d": "2", "e": "_2", "b": "Jan", "B": "January", "a": "Mon", "A": "Monday",
		"H": "15", "I": "03", "M": "04", "S": "05", "p": "PM", "j": "002", "F": "2006-01-02", "T": "15:04:05", "%": "%", "z": "", "Z": "",
	}
)

func (r *rendering) strftimeNow(a arguments) any {
	r.ReadClock = true
	return timeDirective.ReplaceAllStringFunc(asString(a.bind("format")[0]), func(directive string) string {
		layout, ok := timeLayouts[strings.TrimPrefix(directive, "%")]
		if !ok {
			fail("strftime_now does not support %s", directive)
		}
		return r.now.Format(layout)
	})
}
