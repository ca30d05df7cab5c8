// Package page writes a report as one HTML file that needs no script and no network.
package page

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/spec"
)

var (
	//go:embed page.html
	layout string
	//go:embed page.css
	style string
)

type document struct {
	*report.Report
	Style template.CSS
	// Failed lists the cases to look at first.
	Failed []*report.Case
	Tests  []test
	Files  []file
}

type test struct {
	Name, Suite, Description string
	Status                   report.Status
	Location                 *spec.Location
	Grid                     *grid
	Cases                    []*report.Case
}

type file struct {
	Name  string
	Lines []string
}

// Write writes the page. html/template escapes all of the users' text.
func Write(w io.Writer, r *report.Report) error {
	doc := document{Report: r, Style: template.CSS(style)}
	caseIDs := map[*report.Case]int{}
	for i, c := range r.Cases {
		caseIDs[c] = i + 1
		if c.Status > report.Pass {
			doc.Failed = append(doc.Failed, c)
		}
	}
	for _, cases := range report.Group(r.Cases, func(c *report.Case) [2]string { return [2]string{c.Suite, c.Test} }) {
		first := cases[0]
		doc.Tests = append(doc.Tests, test{
			Name: first.Test, Suite: first.Suite, Description: first.Description, Location: first.Location,
			Status: (&report.Report{Cases: cases}).Status(), Grid: newGrid(cases), Cases: cases,
		})
	}
	names := slices.Sorted(maps.Keys(r.Sources))
	for _, name := range names {
		doc.Files = append(doc.Files, file{name, strings.Split(strings.TrimSuffix(r.Sources[name], "\n"), "\n")})
	}

	page, err := template.New("page").Funcs(template.FuncMap{
		"caseID":    func(c *report.Case) string { return fmt.Sprintf("case-%d", caseIDs[c]) },
		"lineID":    func(name string, line int) string { return fmt.Sprintf("file-%d-%d", slices.Index(names, name), line) },
		"next":      func(i int) int { return i + 1 },
		"charts":    func(c *report.Case) []chart { return append(charts(c), differences(c)...) },
		"audits":    audits,
		"tensorMap": newTensorMap,
		"words":     showWords,
		"open":      func(status report.Status) bool { return status > report.Pass },
	}).Parse(layout)
	if err != nil {
		return err
	}
	return page.Execute(w, doc)
}

// showWords quotes those of a command's words that would not be seen to be one.
func showWords(command []string) string {
	words := slices.Clone(command)
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, " \t\n\"'") {
			words[i] = strconv.Quote(word)
		}
	}
	return strings.Join(words, " ")
}
