package sarif

import (
	"strings"

	"github.com/trainspec/trainspec/docs"
	"github.com/trainspec/trainspec/spec"
)

// invalidSpec is the rule of the diagnostics that no lint rule or guard is behind.
const invalidSpec = "invalid_spec"

var errorRules = []docs.Section{
	{Name: invalidSpec, Text: "A spec has a mistake. It may be in the syntax, a name or a value, or in settings that do not go together. " +
		"The message says what to change. Nothing is trained while a spec has an error."},
	{Name: "identical_cases", Text: "Two cases of one `matrix` or `sweep` train exactly the same thing. The option that they differ in only seems to be tested. " +
		"Use it in a setting, or add `identical_cases` to the test's `allow`."},
}

// allRules does not depend on the results, as code scanning expects.
func allRules() (rules []Object) {
	for _, section := range errorRules {
		rules = append(rules, describe(section, spec.Error))
	}
	for _, section := range docs.LintRules() {
		rules = append(rules, describe(section, spec.Warning))
	}
	return rules
}

// describe gives the three texts that code scanning requires: the first sentence, the first paragraph, and the whole.
func describe(rule docs.Section, level spec.Severity) Object {
	plain := escape(strings.ReplaceAll(rule.Text, "`", ""))
	paragraph, _, _ := strings.Cut(plain, "\n\n")
	sentence, _, _ := strings.Cut(paragraph+" ", ". ")
	return Object{
		"id":                   rule.Name,
		"shortDescription":     Object{"text": sentence + "."},
		"fullDescription":      Object{"text": paragraph},
		"help":                 Object{"text": plain, "markdown": escape(rule.Text)},
		"defaultConfiguration": Object{"level": level},
	}
}
