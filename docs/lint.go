// Package docs holds the pages of the manual that the program quotes.
package docs

import (
	_ "embed"
	"regexp"
	"strings"
)

//go:embed lint.md
var lintPage string

// Links between pages lead nowhere outside the manual.
var link = regexp.MustCompile(`\[([^]]+)\]\([^)]+\)`)

// Section describes one rule, in Markdown.
type Section struct{ Name, Text string }

// LintRules are in the order of their page.
func LintRules() (sections []Section) {
	for _, section := range strings.Split(link.ReplaceAllString(lintPage, "$1"), "\n## ")[1:] {
		name, text, _ := strings.Cut(section, "\n")
		sections = append(sections, Section{strings.TrimSpace(name), strings.TrimSpace(text)})
	}
	return sections
}
