package console

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fatih/color"
	"github.com/mitchellh/go-wordwrap"

	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/spec"
)

const auditWidth, areaWidth = 90, 13

var severityColors = map[spec.Severity]color.Attribute{spec.Error: color.FgRed, spec.Warning: color.FgYellow, spec.Note: color.FgCyan}

// Found shows one finding in the midst of a run's own output.
func (c *Console) Found(f report.Finding) {
	heading := "trainspec watch"
	if f.Steps != nil {
		heading += fmt.Sprintf(", at step %d", f.Steps[0])
	}
	c.write("\n" + c.paint(heading+":", color.Bold) + "\n" + indented(f.Text(c.style.Color), "    ") + "\n")
	c.annotate(f.Diagnostic, f.Summary)
}

// Closing shows a case whose findings have been shown already.
func (c *Console) Closing(verdict *report.Case) {
	c.heading(verdict)
	c.context(verdict)
}

// context shows all of a case but its findings.
func (c *Console) context(verdict *report.Case) {
	for _, a := range verdict.Audits {
		c.paragraphs(verdict.Heading(a))
		if areas := verdict.Areas(a); areas != nil {
			c.write(c.table(areas) + "\n")
		}
		if c.paragraphs(slices.Concat(a.Header(), a.Waived())); c.style.Verbose {
			c.paragraphs(a.Details())
		}
	}
	c.paragraphs(verdict.HeldBack())
	c.notes(verdict)
}

func (c *Console) paragraphs(lines []string) {
	for _, line := range lines {
		c.write(indent + hanging(spec.Printable(c.relative(line)), auditWidth, indent+"  ") + "\n")
	}
}

func (c *Console) table(areas []report.Area) string {
	var out strings.Builder
	for _, area := range areas {
		name := area.Name
		row := func(label string, accent color.Attribute, text string) {
			text = strings.TrimPrefix(hanging(label+text, auditWidth-areaWidth, indent+strings.Repeat(" ", areaWidth+2)), label)
			fmt.Fprintf(&out, "%s%-*s%s%s\n", indent, areaWidth, name, c.paint(label, accent), text)
			name = ""
		}
		if area.Found != "" {
			row(area.Found, severityColors[area.Worst], "")
		}
		if area.Right != "" {
			row("right:", color.FgGreen, " "+area.Right)
		}
		if area.NotChecked != "" {
			row("not checked:", color.Faint, " "+area.NotChecked)
		}
	}
	return out.String()
}

func hanging(text string, width uint, indent string) string {
	return strings.ReplaceAll(wordwrap.WrapString(text, width), "\n", "\n"+indent)
}
