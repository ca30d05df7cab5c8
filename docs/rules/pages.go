// Package rules holds the manual's page for each audit rule. The language, editors and `trainspec explain` read them here.
package rules

import (
	"embed"
	"regexp"
	"strings"
	"sync"
)

//go:embed *.md
var files embed.FS

// Page describes one rule, in Markdown.
type Page struct {
	Area, Name, Summary, Text string
	// Topic says what is right if the rule holds.
	Topic string
}

var (
	indexRow = regexp.MustCompile(`(?m)^\| (\w+) \| .*?\((\w+)\.md\) \| (.*) \| (.*) \|$`)
	// Links between pages lead nowhere outside the manual.
	link = regexp.MustCompile(`\[([^]]+)\]\(\.\./[^)]+\)`)
)

// Pages are in the order of the manual's index.
var Pages = sync.OnceValue(func() (pages []Page) {
	index, _ := files.ReadFile("README.md") // a test sees that these files are there
	for _, row := range indexRow.FindAllStringSubmatch(string(index), -1) {
		file, _ := files.ReadFile(row[2] + ".md")
		text, _, _ := strings.Cut(string(file), "\n<!--")
		pages = append(pages, Page{Area: row[1], Name: row[2], Summary: row[3], Topic: row[4], Text: link.ReplaceAllString(text, "$1")})
	}
	return pages
})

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
