// Package console shows progress and verdicts as text, on a terminal or in a log.
package console

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"

	"github.com/fatih/color"

	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/spec"
)

// Style says what the output can show.
type Style struct {
	// Width is the terminal's. It is 0 for anything else, which gets plain lines and no live progress.
	Width int
	Color bool
	// Verbose adds the details of audits.
	Verbose bool
	// Dir is the working directory, which is left out of the paths in notes.
	Dir string
	// Workspace is the root of the repository under GitHub Actions, which then gets annotations. It is "" elsewhere.
	Workspace string
}

// Console writes to one stream. It is safe for concurrent use.
type Console struct {
	mu    sync.Mutex
	out   io.Writer
	style Style
	// suite is the last one that got a heading.
	suite string
	// noted holds the notes that have been shown, since the cases of a test mostly share theirs.
	noted    map[testNote]bool
	progress progressState
}

type testNote struct{ test, note string }

// New makes a console.
func New(out io.Writer, style Style) *Console {
	return &Console{out: out, style: style, noted: map[testNote]bool{}}
}

const indent = "        "

var statusColors = []color.Attribute{report.Skip: color.FgYellow, report.Pass: color.FgGreen, report.Fail: color.FgRed, report.Error: color.FgRed}

// Diagnostics shows problems that belong to no case.
func (c *Console) Diagnostics(diagnostics spec.Diagnostics) {
	for _, d := range diagnostics {
		c.write(d.Text(c.style.Color) + "\n")
		c.annotate(d, d.Summary)
	}
}

// Begin gives a suite its heading, unless it is the current one.
func (c *Console) Begin(suite string) {
	if suite != c.suite {
		c.suite, c.noted = suite, map[testNote]bool{}
		c.write(c.paint(spec.Printable(suite), color.Bold) + "\n")
	}
}

// Verdict shows a finished case.
func (c *Console) Verdict(verdict *report.Case) {
	c.heading(verdict)
	if len(verdict.Audits) == 0 {
		c.context(verdict)
	}
	if len(verdict.Diagnostics) > 0 {
		c.write("\n" + indented(Explain(verdict, c.style.Color), "    ") + "\n")
	}
	if len(verdict.Audits) > 0 {
		c.context(verdict)
	}
	for _, finding := range verdict.Diagnostics {
		c.annotate(finding.Diagnostic, verdict.Name+": "+finding.Summary)
	}
}

func (c *Console) heading(verdict *report.Case) {
	c.Begin(verdict.Suite)
	aside := fmt.Sprintf("%.1fs", verdict.Seconds)
	if verdict.Status == report.Skip {
		aside = verdict.SkipReason
	} else if n := verdict.RulesNotChecked(); n > 0 {
		aside += ", " + english.Plural(n, "rule", "") + " not checked"
	}
	c.write(fmt.Sprintf("  %s %s %s\n", c.label(verdict.Status), spec.Printable(verdict.Name), c.paint("("+spec.Printable(aside)+")", color.Faint)))
}

func (c *Console) notes(verdict *report.Case) {
	for _, note := range verdict.Notes {
		if c.noted[testNote{verdict.Test, note}] {
			continue
		}
		c.noted[testNote{verdict.Test, note}] = true
		c.write(indent + c.paint("note: ", color.FgCyan) + spec.Printable(c.relative(note)) + "\n")
	}
}

// relative leaves the working directory out of the paths in a text.
func (c *Console) relative(text string) string {
	if len(c.style.Dir) <= 1 || !strings.Contains(text, c.style.Dir) {
		return text
	}
	return regexp.MustCompile(`(^|[^\w./-])`+regexp.QuoteMeta(strings.ToValidUTF8(c.style.Dir, "?")+"/")+`([^\s,;])`).ReplaceAllString(text, "$1$2")
}

// Explain renders a case's findings, their plots, and the command that reruns it.
func Explain(verdict *report.Case, colored bool) string {
	var parts []string
	for _, finding := range verdict.Diagnostics {
		parts = append(parts, finding.Text(colored))
		for _, p := range finding.Plots {
			if drawing := plot(p, verdict.Runs); drawing != "" {
				parts = append(parts, indented(drawing, "  "))
			}
		}
	}
	if verdict.Status > report.Pass && verdict.Rerun != "" {
		parts = append(parts, "Rerun: "+spec.Printable(verdict.Rerun)+"\n")
	}
	return strings.Join(parts, "\n")
}

// Summary closes the output, naming again the cases that may have scrolled away.
func (c *Console) Summary(r *report.Report) {
	c.suite = ""
	c.Diagnostics(r.Diagnostics)
	if len(r.Cases) == 0 && r.Diagnostics.HasErrors() {
		c.write("Nothing was run.\n")
		return
	}
	c.write("\n")
	for _, verdict := range r.Cases {
		if verdict.Status > report.Pass && len(r.Cases) > 1 {
			c.write(fmt.Sprintf("%s %s: %s\n", c.label(verdict.Status), spec.Printable(verdict.Suite), spec.Printable(verdict.Name)))
		}
	}
	c.write(c.paint(spec.Printable(r.Summary()), statusColors[r.Status()], color.Bold) + "\n")
}

func (c *Console) label(status report.Status) string {
	return c.paint(fmt.Sprintf("%-5s", strings.ToUpper(status.String())), statusColors[status])
}

func (c *Console) paint(text string, attributes ...color.Attribute) string {
	if !c.style.Color {
		return text
	}
	painter := color.New(attributes...)
	painter.EnableColor()
	return painter.Sprint(text)
}

// Line shows text that may hold a trainer's output.
func (c *Console) Line(text string) { c.write(text + "\n") }

func (c *Console) write(text string) { c.writeCommand(c.withoutCommands(text)) }

// writeCommand puts text, as it is, above the live lines.
func (c *Console) writeCommand(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.progress.passing = nil
	c.redraw(text)
}

func indented(text, prefix string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if line != "\n" {
			out.WriteString(prefix)
		}
		out.WriteString(line)
	}
	return out.String()
}
