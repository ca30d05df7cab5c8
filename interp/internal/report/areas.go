package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/trainspec/trainspec/docs/rules"
	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/job"
	"github.com/trainspec/trainspec/spec"
)

// Area is a row of an audit's table: one part of training, in plain words.
type Area struct {
	Name string
	// Found counts its findings, as in "1 error, 2 warnings", and Worst is the gravest of them.
	Found string
	Worst spec.Severity
	// Right lists what was checked and is right, and NotChecked what applies and could not be.
	Right, NotChecked string
}

var areaNames = map[string]string{"optimizer": "optimiser", "distributed": "ranks", "checkpoint": "checkpoints"}

// Areas leaves out those in which no rule applies.
func (c *Case) Areas(a Audit) (areas []Area) {
	for _, name := range slices.Compact(lists.Map(rules.Pages(), func(p rules.Page) string { return p.Area })) {
		pages := lists.Filter(rules.Pages(), func(p rules.Page) bool { return p.Area == name })
		if area := a.area(pages, c.FindingsOf(a)); area != (Area{}) {
			area.Name = cmp.Or(areaNames[name], name)
			areas = append(areas, area)
		}
	}
	return areas
}

func (a Audit) area(pages []rules.Page, findings []Finding) (area Area) {
	var found, right, unchecked []string
	for _, severity := range []spec.Severity{spec.Error, spec.Warning, spec.Note} {
		if n := lists.Count(findings, func(f Finding) bool {
			return f.Severity == severity && slices.ContainsFunc(pages, func(p rules.Page) bool { return p.Name == f.Rule })
		}); n > 0 {
			found, area.Worst = append(found, english.Plural(n, string(severity), "")), cmp.Or(area.Worst, severity)
		}
	}
	for _, p := range pages {
		if slices.Contains(a.Held, p.Name) {
			right = append(right, p.Topic)
		} else if slices.ContainsFunc(a.Unchecked, func(u job.Unchecked) bool { return u.Rule == p.Name && !u.DoesNotApply }) {
			unchecked = append(unchecked, p.Topic)
		}
	}
	area.Found, area.Right, area.NotChecked = strings.Join(found, ", "), strings.Join(right, ", "), strings.Join(unchecked, ", ")
	return area
}
