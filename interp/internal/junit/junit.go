// Package junit writes a report as JUnit XML.
package junit

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/trainspec/trainspec/interp/internal/console"
	"github.com/trainspec/trainspec/interp/internal/report"
)

type document struct {
	XMLName  xml.Name `xml:"testsuites"`
	Tests    int      `xml:"tests,attr"`
	Failures int      `xml:"failures,attr"`
	Errors   int      `xml:"errors,attr"`
	Time     string   `xml:"time,attr"`
	Suites   []suite  `xml:"testsuite"`
}

type suite struct {
	Name     string     `xml:"name,attr"`
	Tests    int        `xml:"tests,attr"`
	Failures int        `xml:"failures,attr"`
	Errors   int        `xml:"errors,attr"`
	Skipped  int        `xml:"skipped,attr"`
	Time     string     `xml:"time,attr"`
	Cases    []testCase `xml:"testcase"`
}

type testCase struct {
	Name    string   `xml:"name,attr"`
	Class   string   `xml:"classname,attr"`
	Time    string   `xml:"time,attr"`
	Skipped *outcome `xml:"skipped"`
	Error   *outcome `xml:"error"`
	Failure *outcome `xml:"failure"`
	Output  string   `xml:"system-out,omitempty"`
}

type outcome struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// Write writes one testsuite for each suite, and one testcase for each case.
func Write(w io.Writer, r *report.Report) error {
	whole := report.Report{Cases: append(specErrors(r), r.Cases...)}
	doc := document{Tests: len(whole.Cases), Failures: whole.Count(report.Fail), Errors: whole.Count(report.Error), Time: seconds(r.Seconds)}
	for _, cases := range report.Group(whole.Cases, func(c *report.Case) string { return c.Suite }) {
		doc.Suites = append(doc.Suites, newSuite(cases))
	}
	text, err := xml.MarshalIndent(doc, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	return err
}

// specErrors stand as a case, because CI systems read a report without cases as a pass.
func specErrors(r *report.Report) []*report.Case {
	if !r.Diagnostics.HasErrors() {
		return nil
	}
	invalid := &report.Case{Suite: "trainspec", Name: "validation"}
	for _, d := range r.Diagnostics {
		invalid.Add(report.Error, report.Finding{Diagnostic: d})
	}
	return []*report.Case{invalid}
}

func newSuite(cases []*report.Case) suite {
	part := report.Report{Cases: cases}
	s := suite{Name: cases[0].Suite, Tests: len(cases), Failures: part.Count(report.Fail), Errors: part.Count(report.Error), Skipped: part.Count(report.Skip)}
	for _, c := range cases {
		part.Seconds += c.Seconds
		s.Cases = append(s.Cases, newCase(c))
	}
	s.Time = seconds(part.Seconds)
	return s
}

func newCase(c *report.Case) testCase {
	written := testCase{Name: c.Name, Class: c.Suite, Time: seconds(c.Seconds), Output: strings.Join(append(c.AuditLines(), c.Notes...), "\n")}
	problem := &outcome{Message: c.Errors(), Text: console.Explain(c, false)}
	switch c.Status {
	case report.Skip:
		written.Skipped = &outcome{Message: c.SkipReason}
	case report.Fail:
		written.Failure = problem
	case report.Error:
		written.Error = problem
	}
	return written
}

func seconds(s float64) string { return fmt.Sprintf("%.3f", s) }
