package schema

// File is the top level of a spec.
var File = &Block{
	Name:  "file",
	Doc:   "The `*.hcl` files of a directory are one suite, and share one namespace.",
	Reads: ConstantScope,
	Attrs: []*Attr{
		{Name: "include", Type: Strings, Doc: "Directories whose declarations, but not tests, join this suite."},
	},
	Blocks: []*Block{Variable, Locals, Model, Dataset, Recipe, Trainer, Test},
}

// Variable declares an input of the suite.
var Variable = &Block{
	Name: "variable", Labelled: true, Root: "var", Reads: ConstantScope,
	Doc: "An input, read as `var.NAME`. `--var NAME=VALUE` sets it, or else `TRAINSPEC_VAR_NAME`.",
	Attrs: []*Attr{
		{Name: "type", Type: TypeName, DefaultDoc: "any", Doc: "Such as `number`, `bool`, `string` or `list(number)`."},
		{Name: "default", Type: Any, Doc: "The value when none is given. Without it, one must be."},
		{Name: "description", Type: String, Doc: "What the variable is for."},
		{Name: "env", Type: String, Doc: "An environment variable that gives the value, unless `--var` or `TRAINSPEC_VAR_NAME` does."},
		{Name: "sensitive", Type: Bool, Default: false, Doc: "Keep the value out of every report."},
	},
	Blocks: []*Block{{
		Name: "validation", Repeats: true, Reads: SuiteScope,
		Doc: "Refuses some values of the variable.",
		Attrs: []*Attr{
			{Name: "condition", Type: Bool, Required: true, Doc: "True for a value that is accepted."},
			{Name: "error_message", Type: String, Doc: "Shown when the condition is false."},
		},
	}},
}

// Locals names expressions.
var Locals = &Block{
	Name: "locals", Repeats: true, Root: "local", Reads: SuiteScope,
	Doc:  "Named expressions, read as `local.NAME`.",
	Free: &Attr{Name: "NAME", Type: Any, Doc: "A local value."},
}
