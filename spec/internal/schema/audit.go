package schema

import "github.com/trainspec/trainspec/docs/rules"

// Audit reports what the rules found in a watched script.
var Audit = &Block{
	Name: "audit", Repeats: true, Reads: RunScope,
	Doc: "Fails the case if a rule finds an error in a run whose trainer has `observe = true`.",
	Attrs: []*Attr{
		enabled,
		runReference("run", "The run to audit."),
		{Name: "allow", Type: StringsOrMap, Enum: rules.Names(), Qualified: true, Doc: "The [rules](rules/README.md) to waive. `\"RULE:PATTERN\"` waives one only for the tensors or modules whose names match. A map gives the reason for each."},
		{Name: "against", Type: String, Path: AlwaysPath, Doc: "The file of a [record](records.md) that the run must train like. `trainspec run --update` writes it."},
		{Name: "require", Type: Strings, Enum: rules.Names(), Doc: "Rules that must be checked. If one is not, the case is an error."},
	},
}
