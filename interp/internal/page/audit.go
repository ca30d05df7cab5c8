package page

import (
	"fmt"
	"slices"

	"github.com/trainspec/trainspec/docs/rules"
	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/interp/internal/report"
	"github.com/trainspec/trainspec/runtime/job"
)

type audit struct {
	report.Audit
	Heading []string
	Areas   []report.Area
	Phases  []phase
	Tokens  *tokens
}

type phase struct {
	job.ScriptPhase
	Findings []report.Finding
}

func audits(c *report.Case) []audit {
	return lists.Map(c.Audits, func(a report.Audit) audit {
		return audit{a, c.Heading(a), c.Areas(a), timeline(a.Timeline, c.FindingsOf(a)), newTokens(a.Batch)}
	})
}

// kindOfArea is "train" for the other areas.
var kindOfArea = map[string]string{"evaluation": "evaluate", "checkpoint": "save"}

// timeline puts each finding on the first phase in which it shows.
func timeline(script []job.ScriptPhase, findings []report.Finding) []phase {
	phases := lists.Map(script, func(p job.ScriptPhase) phase { return phase{ScriptPhase: p} })
	for _, f := range findings {
		page := lists.Find(rules.Pages(), func(p rules.Page) bool { return p.Name == f.Rule })
		if page.Name == "" {
			continue
		}
		first := 0
		if f.Steps != nil {
			first = slices.Min(f.Steps)
		}
		i := slices.IndexFunc(phases, func(p phase) bool { return p.Kind == kindOfArea[page.Area] && p.AfterStep >= first })
		if i < 0 {
			i = slices.IndexFunc(phases, func(p phase) bool { return p.Steps > 0 && p.AfterStep+p.Steps >= first })
		}
		if i >= 0 {
			phases[i].Findings = append(phases[i].Findings, f)
		}
	}
	return phases
}

// When places the phase among the steps.
func (p phase) When() string {
	switch {
	case p.Steps > 1:
		return fmt.Sprintf("steps %d to %d", p.AfterStep+1, p.AfterStep+p.Steps)
	case p.Steps == 1:
		return fmt.Sprint("step ", p.AfterStep+1)
	case p.AfterStep == 0:
		return "before step 1"
	}
	return fmt.Sprint("after step ", p.AfterStep)
}
