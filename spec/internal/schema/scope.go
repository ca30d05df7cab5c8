package schema

import "github.com/trainspec/trainspec/internal/lists"

// Scope is how much an expression can see. Each scope includes the ones before it, except that only JobScope sees job.*.
type Scope int

// The scopes.
const (
	ConstantScope Scope = iota + 1
	SuiteScope
	JobScope
	CaseScope
	RunScope
)

// Root is a word that a reference starts with.
type Root struct {
	Name  string
	Doc   string
	Needs Scope
	// Where says where it can be read.
	Where string
	// Fields are the fixed names beneath it, and Members those beneath each declared name.
	Fields, Members []Field
	// Opaque roots give references that have no attributes.
	Opaque bool
}

const outsideConstants = "anywhere but in a variable's default and in include"

// Roots lists every root.
var Roots = []*Root{
	{Name: "var", Needs: SuiteScope, Where: outsideConstants, Doc: "A variable."},
	{Name: "local", Needs: SuiteScope, Where: outsideConstants, Doc: "A local value."},
	{Name: "model", Needs: SuiteScope, Where: outsideConstants, Opaque: true, Doc: "A model."},
	{Name: "dataset", Needs: SuiteScope, Where: outsideConstants, Opaque: true, Doc: "A dataset."},
	{Name: "recipe", Needs: SuiteScope, Where: outsideConstants, Opaque: true, Doc: "A recipe."},
	{Name: "trainer", Needs: SuiteScope, Where: outsideConstants, Opaque: true, Doc: "A trainer of your own."},
	{Name: "job", Needs: JobScope, Where: "in a trainer block", Fields: Job, Doc: "The run that the trainer is to carry out."},
	{Name: "device", Needs: SuiteScope, Where: outsideConstants, Fields: Device, Doc: "Where the built-in trainer runs."},
	{Name: "python", Needs: SuiteScope, Where: outsideConstants, Fields: Python, Doc: "The Python that external trainers use."},
	{Name: "case", Needs: CaseScope, Where: "inside a test, outside its axes", Doc: "This case's value on an axis."},
	{
		Name: "run", Needs: RunScope, Members: Results, Doc: "A run of this test, and its results.",
		Where: "in a test's runs, models, datasets and checks",
	},
}

// FindRoot returns the root of that name, or nil.
func FindRoot(name string) *Root {
	return lists.Find(Roots, func(root *Root) bool { return root.Name == name })
}

// Sees reports whether expressions in the scope can read the root.
func (s Scope) Sees(root *Root) bool {
	return s == root.Needs || s > root.Needs && root.Needs != JobScope
}

// Enter gives the scope of a nested block, or of an attribute, that asks for own.
func (s Scope) Enter(own Scope, inTest bool) Scope {
	switch {
	case own == 0:
		return s
	case own >= CaseScope && !inTest:
		return SuiteScope
	}
	return own
}
