package schema

// Scope is how much an expression can see. Each scope includes the ones before it.
type Scope int

// The scopes.
const (
	ConstantScope Scope = iota + 1
	SuiteScope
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
	Opaque  bool
	Unbuilt bool
}

const outsideConstants = "anywhere but in a variable's default and in include"

// Roots lists every root.
var Roots = []*Root{
	{Name: "var", Needs: SuiteScope, Where: outsideConstants, Doc: "A variable."},
	{Name: "local", Needs: SuiteScope, Where: outsideConstants, Doc: "A local value."},
	{Name: "model", Needs: SuiteScope, Where: outsideConstants, Opaque: true, Doc: "A model."},
	{Name: "dataset", Needs: SuiteScope, Where: outsideConstants, Opaque: true, Doc: "A dataset."},
	{Name: "recipe", Needs: SuiteScope, Where: outsideConstants, Opaque: true, Doc: "A recipe."},
	{Name: "device", Needs: SuiteScope, Where: outsideConstants, Fields: Device, Doc: "Where native runs train."},
	{Name: "case", Needs: CaseScope, Where: "inside a test, outside its axes", Doc: "This case's value on an axis."},
	{
		Name: "run", Needs: RunScope, Members: Results, Doc: "A run of this test, and its results.",
		Where: "in a test's run, model, dataset, assert and equivalent blocks",
	},
	{Name: "trainer", Unbuilt: true},
}

// FindRoot returns the root of that name, or nil.
func FindRoot(name string) *Root {
	for _, root := range Roots {
		if root.Name == name {
			return root
		}
	}
	return nil
}

// Narrow is the scope of a nested block or an attribute that asks for own, where at most limit is on offer.
func Narrow(own, inherited, limit Scope) Scope {
	if own == 0 {
		return inherited
	}
	return min(own, limit)
}
