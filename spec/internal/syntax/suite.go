package syntax

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/schema"
)

// Suite is a directory's files, with those that they include.
type Suite struct {
	Dir   string
	Files []*Block
	Names Namespace
	// Tests are the ones that were asked for, from files without syntax errors.
	Tests []*Block
	// Incomplete suites have text that could not be read.
	Incomplete bool
}

// Overlay holds unsaved text, by absolute path. It takes the place of what is on disk.
type Overlay map[string]string

// Load reads a suite, and reports every problem that shows without evaluating anything.
func Load(target Target, overlay Overlay, diags *diag.Collector) *Suite {
	l := loader{
		suite:   &Suite{Dir: target.Dir, Names: Namespace{}},
		target:  target,
		overlay: overlay,
		diags:   diags,
		visited: map[string]bool{},
	}
	l.readDir(target.Dir, hcl.Range{})
	l.checkNames()
	return l.suite
}

type loader struct {
	suite   *Suite
	target  Target
	overlay Overlay
	diags   *diag.Collector
	visited map[string]bool
	// wellFormed holds the declarations of files without syntax errors.
	wellFormed []*Block
}

func (l *loader) readDir(dir string, askedAt hcl.Range) {
	identity, _ := filepath.EvalSymlinks(Absolute(dir)) // listDir reports a missing directory
	if identity = cmp.Or(identity, dir); l.visited[identity] {
		return
	}
	l.visited[identity] = true

	names, _, err := listDir(dir)
	for path := range l.overlay {
		if filepath.Dir(path) == Absolute(dir) {
			names = append(names, filepath.Join(dir, filepath.Base(path)))
		}
	}
	if len(names) == 0 {
		l.suite.Incomplete = true
		if err != nil {
			l.diags.Errorf(askedAt, "Cannot read "+dir, "%v.", err)
		} else {
			l.diags.Errorf(askedAt, "No specs in "+dir, "The directory holds no *%s file.", Extension)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		l.readFile(name)
	}
}

func (l *loader) text(name string) ([]byte, error) {
	if unsaved, ok := l.overlay[Absolute(name)]; ok {
		return Normalize(strings.NewReader(unsaved))
	}
	return ReadFile(name)
}

func (l *loader) readFile(name string) {
	text, err := l.text(name)
	l.diags.Sources[name] = text
	if err != nil {
		l.suite.Incomplete = true
		l.diags.Errorf(hcl.Range{Filename: name, Start: hcl.InitialPos}, "Cannot read the file", "%v.", err)
		return
	}
	body, problems := Parse(name, text)
	l.diags.AddHCL(problems)

	// What the parser salvages still gives names to the editor, but its errors would only mislead.
	found := diag.NewCollector(l.diags.Sources)
	file := &Block{Schema: schema.File, Name: name, Range: body.SrcRange}
	decoder{diags: found}.body(file, body, schema.ConstantScope)
	l.suite.Files = append(l.suite.Files, file)
	declared := declarations(file)
	l.suite.Names.declare(declared, found)

	if problems.HasErrors() {
		l.suite.Incomplete = true
		markBroken(file)
	} else {
		l.wellFormed = append(l.wellFormed, declared...)
		l.keep(file, found)
	}
	if include := file.Attr("include"); include != nil {
		l.include(include)
	}
}

// keep takes a well-formed file's tests if they were asked for, and its diagnostics except in tests that were not.
func (l *loader) keep(file *Block, found *diag.Collector) {
	tests := file.Children(schema.Test)
	if l.target.wants(file.Name) {
		l.suite.Tests = append(l.suite.Tests, tests...)
		tests = nil
	}
	l.diags.Take(found, func(at hcl.Range, _ diag.Diagnostic) bool {
		return !slices.ContainsFunc(tests, func(test *Block) bool { return test.Range.Overlaps(at) })
	})
}

func markBroken(block *Block) {
	block.Broken = true
	for _, attr := range block.Attrs {
		attr.Broken = true
	}
	for _, child := range block.Blocks {
		markBroken(child)
	}
}

func (l *loader) include(attr *Attr) {
	value, problems := attr.Expr.Value(nil)
	dirs, err := convert.Convert(value, cty.List(cty.String))
	if problems.HasErrors() || err != nil || dirs.IsNull() || !dirs.IsWhollyKnown() || slices.ContainsFunc(dirs.AsValueSlice(), cty.Value.IsNull) {
		l.suite.Incomplete = true
		if !attr.Broken {
			l.diags.Errorf(attr.Expr.Range(), "Invalid include", `include takes a list of literal directories, such as ["../common"].`)
		}
		return
	}
	for _, dir := range dirs.AsValueSlice() {
		l.readDir(Beside(attr.Range.Filename, dir.AsString()), attr.Expr.Range())
	}
}

func (l *loader) checkNames() {
	for _, block := range l.wellFormed {
		referenceChecker{l.suite.Names, l.suite.Incomplete, l.diags}.check(block)
	}
	Namespace{}.declare(l.suite.Tests, l.diags)
	for _, test := range l.suite.Tests {
		Namespace{}.declare(declarations(test), l.diags)
		referenceChecker{l.suite.Names.Within(test), l.suite.Incomplete || test.Broken, l.diags}.check(test)
	}
}
