package schema

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// Takes describes the attribute's values, in Markdown.
func (a *Attr) Takes() string {
	switch {
	case a.Type == Reference:
		return a.references()
	case a.Range != nil:
		return fmt.Sprintf("%s, %s", a.Type, a.Range)
	case a.Enum == nil:
		return string(a.Type)
	}
	choices := "`\"" + strings.Join(a.Enum, "\"`, `\"") + "\"`"
	switch {
	case a.Targets != nil:
		return choices + " or " + a.references()
	case a.Type == String:
		return choices
	case a.Type == StringMap:
		return fmt.Sprintf("%s, with keys from %s", a.Type, choices)
	}
	return fmt.Sprintf("%s, from %s", a.Type, choices)
}

func (a *Attr) references() string { return "`" + strings.Join(a.Targets, ".NAME` or `") + ".NAME`" }

// Fallback describes what holds where the attribute is left out, in Markdown.
func (a *Attr) Fallback() string {
	switch {
	case a.Required:
		return "required"
	case a.DefaultDoc != "":
		return a.DefaultDoc
	case a.Default == nil:
		return "unset"
	}
	text, _ := json.Marshal(a.Default) // defaults are plain values
	return "`" + strings.ReplaceAll(string(text), ",", ", ") + "`"
}

// Meaning is the attribute's Doc, with the conditions under which it applies.
func (a *Attr) Meaning() string {
	switch {
	case a.Families != nil:
		return fmt.Sprintf("%s Only for %s.", a.Doc, strings.Join(a.Families, ", "))
	case a.Shape:
		return a.Doc + " Not with `source`."
	case len(a.Formats) == 1:
		return fmt.Sprintf("%s Only for the format %s.", a.Doc, a.Formats[0])
	}
	return a.Doc
}

// Holds describes the field's type.
func (f Field) Holds() string {
	switch {
	case f.Fields != nil:
		return "object"
	case f.Type == cty.DynamicPseudoType:
		return "the run's setting"
	}
	return f.Type.FriendlyName()
}
