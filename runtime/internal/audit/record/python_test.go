package record

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the observer's records.py")

const (
	pythonFile = "../observer/python/trainspec_observer/records.py"
	preamble   = `# Code generated from Go's package record, which says what each field means. DO NOT EDIT.
"""What the observer can record. A number, or a list of numbers, may be given as a tensor."""

from __future__ import annotations

from dataclasses import dataclass
`
)

// python declares a dataclass for each struct that it meets.
type python struct {
	classes  strings.Builder
	declared map[reflect.Type]bool
}

func (p *python) annotation(t reflect.Type) string {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[[]byte]():
		return "bytes"
	case kind == reflect.Pointer:
		return p.annotation(t.Elem())
	case kind == reflect.Slice:
		return "list[" + p.annotation(t.Elem()) + "]"
	case kind == reflect.Map:
		return "dict[" + p.annotation(t.Key()) + ", " + p.annotation(t.Elem()) + "]"
	case kind == reflect.Struct:
		p.declare(t)
		return t.Name()
	case kind == reflect.String:
		return "str"
	default:
		return strings.TrimRight(kind.String(), "2346")
	}
}

func (p *python) declare(t reflect.Type) {
	if p.declared[t] {
		return
	}
	p.declared[t] = true
	class := fmt.Sprintf("\n\n@dataclass\nclass %s:\n", t.Name())
	for field := range t.Fields() {
		if jsonName(field) == "-" {
			continue
		}
		class += fmt.Sprintf("    %s: %s", jsonName(field), p.annotation(field.Type))
		if collector := field.Tag.Get("by"); collector != "" {
			class += fmt.Sprintf(" | None = None  # for the collector %q to fill", collector)
		} else if _, tagged := field.Tag.Lookup("null"); tagged || field.Type.Kind() == reflect.Pointer {
			class += " | None"
		}
		class += "\n"
	}
	p.classes.WriteString(class)
}

func TestThePythonSideFollowsTheSchema(t *testing.T) {
	p, kinds := &python{declared: map[reflect.Type]bool{}}, ""
	for field := range reflect.TypeFor[line]().Fields() {
		kinds += fmt.Sprintf("    %s: %q,\n", p.annotation(field.Type), jsonName(field))
	}
	want := preamble + p.classes.String() + "\n\n# The key under which each record is written.\nKINDS: dict[type, str] = {\n" + kinds + "}\n"
	if *update {
		if err := os.WriteFile(pythonFile, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, _ := os.ReadFile(pythonFile); string(got) != want {
		t.Error("records.py is out of date; run: go generate ./...")
	}
}
