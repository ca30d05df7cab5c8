// Package schema is the language as data. Decoding, lint, editor help and the reference page all read it.
package schema

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/trainspec/trainspec/internal/lists"
)

// Block describes a kind of block.
type Block struct {
	Name string
	Doc  string
	// Labelled blocks take a name. A block with neither Labelled nor Repeats appears at most once.
	Labelled, Repeats bool
	// Labels, if set, are the only names that it takes.
	Labels []string
	// Root is the word that expressions reach this block's name, or its free attributes, through.
	Root string
	// Reads is how much its expressions can see. Outside a test it sees no case and no run.
	Reads  Scope
	Attrs  []*Attr
	Blocks []*Block
	// Free describes attributes whose names the user chooses, if the block takes them.
	Free *Attr
}

// Attr describes an attribute.
type Attr struct {
	Name string
	Doc  string
	Type Type
	// Default has the Go type that Type names. DefaultDoc describes one that is derived or absent.
	Default    any
	DefaultDoc string
	Required   bool
	// Enum limits a string, each string of a list, or the keys of a map.
	Enum []string
	// Qualified lets a colon and any text follow a value of Enum.
	Qualified bool
	Range     *Range
	// Path says when a string is a local path, which is then relative to the file that states it.
	Path PathRule
	// Targets names the blocks that a Reference may point to, or that a String may be replaced by.
	Targets []string
	// Families limits a model's option to some architectures, and Formats a dataset's to some formats.
	Families, Formats []string
	// Shape marks a model's option that a source's own config.json decides.
	Shape bool
	// Reads overrides the block's scope.
	Reads Scope
}

// Type is the kind of value that an attribute takes, in the words of the manual.
type Type string

// The types, each with the Go type of its decoded value.
const (
	Bool         Type = "true or false"               // bool
	Int          Type = "a whole number"              // int
	Number       Type = "a number"                    // float64
	String       Type = "a string"                    // string
	Strings      Type = "a list of strings"           // []string
	Arguments    Type = "a list of arguments"         // []string, in which a string may be empty
	StringMap    Type = "a map of strings"            // map[string]string
	StringOrList Type = "a string or list of strings" // string or []string
	StringsOrMap Type = "a list or map of strings"    // []string or map[string]string
	Duration     Type = "a duration"                  // time.Duration
	Pattern      Type = "a regular expression"        // *regexp.Regexp
	Rows         Type = "a list of objects"           // json.RawMessage
	Object       Type = "an object"                   // json.RawMessage
	Reference    Type = "a reference"                 // the block referred to
	Any          Type = "any value"                   // not decoded
	TypeName     Type = "a type"                      // not evaluated
)

// PathRule tells local paths from Hub ids.
type PathRule int

// The path rules.
const (
	NeverPath  PathRule = iota
	AlwaysPath          // any string
	DirOrHub            // a string that starts with ./, ../ or /
	FileOrHub           // the same, or one that ends as data files do
)

// Range bounds a number. Its ends are included unless they are open.
type Range struct {
	Min, Max         float64
	OpenMin, OpenMax bool
}

var (
	nonNegative = &Range{Max: math.MaxFloat32}
	positive    = &Range{Max: math.MaxFloat32, OpenMin: true}
	belowOne    = &Range{Max: 1, OpenMax: true}
)

func between(low, high float64) *Range { return &Range{Min: low, Max: high} }

// Contains reports whether x lies in the range.
func (r Range) Contains(x float64) bool {
	return (x > r.Min || x == r.Min && !r.OpenMin) && (x < r.Max || x == r.Max && !r.OpenMax)
}

func (r Range) String() string {
	low, high := strconv.FormatFloat(r.Min, 'f', -1, 64), strconv.FormatFloat(r.Max, 'f', -1, 64)
	switch {
	case r.Max == math.MaxFloat32 && r.OpenMin:
		return "above " + low
	case r.Max == math.MaxFloat32:
		return "at least " + low
	case r.OpenMin:
		return fmt.Sprintf("above %s and at most %s", low, high)
	case r.OpenMax:
		return fmt.Sprintf("at least %s and below %s", low, high)
	}
	return fmt.Sprintf("from %s to %s", low, high)
}

// Attr finds an attribute by name, or returns Free, which may be nil.
func (b *Block) Attr(name string) *Attr {
	return cmp.Or(lists.Find(b.Attrs, func(attr *Attr) bool { return attr.Name == name }), b.Free)
}

// Block finds a nested block by name, or returns nil.
func (b *Block) Block(name string) *Block {
	return lists.Find(b.Blocks, func(block *Block) bool { return block.Name == name })
}

// Names lists the attributes and nested blocks that can be written in the block.
func (b *Block) Names() []string {
	var names []string
	for _, attr := range b.Attrs {
		names = append(names, attr.Name)
	}
	for _, block := range b.Blocks {
		names = append(names, block.Name)
	}
	return names
}
