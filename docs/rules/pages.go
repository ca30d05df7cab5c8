// Package rules holds the manual's page for each audit rule. The language, editors and `trainspec explain` read them here.
package rules

import (
	"embed"
	"regexp"
	"strings"
)

//go:embed *.md
var files embed.FS

// Page describes one rule, in Markdown.
type Page struct{ Name, Summary, Text string }

var (
	indexRow = regexp.MustCompile(`\((\w+)\.md\) \| (.*) \|`)
	// Links between pages lead nowhere outside the manual.
	link = regexp.MustCompile(`\[([^]]+)\]\(\.\./[^)]+\)`)
)

// Pages are in the order of the manual's index.
func Pages() (pages []Page) {
	index, _ := files.ReadFile("README.md") // a test sees that these files are there
	for _, row := range indexRow.FindAllStringSubmatch(string(index), -1) {
		file, _ := files.ReadFile(row[1] + ".md")
		text, _, _ := strings.Cut(string(file), "\n<!--")
		pages = append(pages, Page{row[1], row[2], link.ReplaceAllString(text, "$1")})
	}
	return pages
}

// Names lists the rules.
func Names() (names []string) {
	for _, page := range Pages() {
		names = append(names, page.Name)
	}
	return names
}

// Text is a rule's page, or "" if there is no such rule.
func Text(name string) string {
	for _, page := range Pages() {
		if page.Name == name {
			return page.Text
		}
	}
	return ""
}
