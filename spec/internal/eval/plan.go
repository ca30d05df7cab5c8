package eval

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/settings"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// Outline is what is known of a case before anything trains.
type Outline struct {
	Test *syntax.Block
	Runs map[string]*settings.Values
	// Checks are the enabled ones.
	Checks []*settings.Values
}

func (t *test) newCase(p point) *Case {
	c := &Case{
		Suite: t.suiteName, Test: t.block.Name, Name: t.block.Name, Location: t.base.diags.Sources.Locate(t.block.Header),
		Seeds: 1, test: t, point: p, probes: map[string][]string{}, against: map[string]string{},
		Outline: Outline{Test: t.block, Runs: map[string]*settings.Values{}},
	}
	for _, coordinate := range p {
		c.Axes = append(c.Axes, coordinate.Axis)
	}
	if p != nil {
		c.Name += p.String()
	}
	return c
}

// plan evaluates all of a case that can be, with its runs' results unknown.
func (t *test) plan(p point) *Case {
	c := t.newCase(p)
	s := t.scope(p, t.awaited, t.base.diags)
	own := s.resolve(t.block)
	r := own.Read()
	c.Description, c.Tags, c.allowed = s.message(own, "description"), r.Texts("tags"), r.Texts("allow")
	c.Timeout = settings.Get[time.Duration](r, "timeout")
	c.flawed = !r.Sure()

	for _, block := range t.block.Children(schema.Skip) {
		if values := s.resolve(block); values.Read().Bool("condition") {
			c.Skipped, c.SkipReason = true, cmp.Or(s.message(values, "reason"), "no reason given")
			return c
		}
	}
	for _, block := range t.block.Children(schema.ExpectError) {
		if values := s.resolve(block); values != nil {
			c.Expects = &Expectation{
				Pattern:  settings.Get[*regexp.Regexp](values.Read(), "matches"),
				Location: s.diags.Sources.Locate(block.Range),
			}
		}
	}
	c.planRunsAndChecks(s.diags)
	return c
}

// resolveRuns fills the outline, and returns what is refused.
func (c *Case) resolveRuns(referenceTo func(*syntax.Block) cty.Value, sources diag.Sources) *diag.Collector {
	refusals := diag.NewCollector(sources)
	s := c.test.scope(c.point, referenceTo, refusals)
	for _, block := range c.test.block.Children(schema.Run) {
		c.Outline.Runs[block.Name] = s.resolve(block)
	}
	return refusals
}

func (c *Case) planRunsAndChecks(diags *diag.Collector) {
	blocks := c.test.block.Children(schema.Run)
	needs := func(run *syntax.Block) []*syntax.Block { return runsRead(c.Outline.Runs[run.Name], blocks) }
	foreseen := func(run *syntax.Block) cty.Value { return c.test.foresee(run, c.Outline.Runs[run.Name]) }

	refusals := c.resolveRuns(c.test.awaited, diags.Sources)
	// Now it shows which results each run will lack, so that reading one is an error at once and not after training.
	if slices.ContainsFunc(blocks, func(run *syntax.Block) bool { return len(needs(run)) > 0 }) {
		refusals = c.resolveRuns(foreseen, diags.Sources)
	}
	c.flawed = c.flawed || len(refusals.List()) > 0
	// A refusal that the test expects is met again when the run is due.
	diags.Take(refusals, func(hcl.Range, diag.Diagnostic) bool { return c.Expects == nil })

	s := c.test.scope(c.point, foreseen, diags)
	s.inOrder(blocks, needs, "Runs wait for each other", func(run *syntax.Block) {
		values := c.Outline.Runs[run.Name]
		c.Inputs = append(c.Inputs, localPaths(values)...)
		c.Seeds = max(c.Seeds, values.Read().Int("repeat"))
		c.Runs = append(c.Runs, Run{
			Name: run.Name, Location: diags.Sources.Locate(run.Header),
			Native: settings.TrainerOf(values.Read()) == settings.Native, Alone: settings.RunsAlone(values), Unpassed: values.Unpassed(),
		})
	})
	for _, block := range c.test.block.Children(schema.Checks...) {
		if values := s.resolve(block); values != nil {
			c.Outline.Checks = append(c.Outline.Checks, values)
			c.planCheck(values, diags)
			// A run would report this for the one case, and go on with the others.
			if s.draft && c.Expects == nil {
				c.requireEvidence(s, values)
			}
		}
	}
}

// planCheck refuses a check that its runs cannot serve, and adds a probe or a record to its run's job.
func (c *Case) planCheck(check *settings.Values, diags *diag.Collector) {
	for _, attr := range []string{"run", "baseline", "candidate"} {
		run, _ := check.Stated[attr].Value.(*syntax.Block)
		if run == nil {
			continue
		}
		switch values := c.Outline.Runs[run.Name]; check.Block.Schema {
		case schema.Audit:
			settings.CheckAudit(check, values, diags)
			c.addRecord(check, run.Name, diags)
		case schema.Equivalent:
			settings.CheckTags(check, values, diags)
			settings.CheckTensors(check, values, diags)
		case schema.Probe:
			settings.CheckProbe(check, values, diags)
			c.probes[run.Name] = lists.SortedSet(append(c.probes[run.Name], check.Block.Name))
		}
	}
}

// addRecord has a run compared with the record that its audit names.
func (c *Case) addRecord(audit *settings.Values, run string, diags *diag.Collector) {
	r := audit.Read()
	switch path := r.Text("against"); {
	case !r.Has("against"):
	case audit.Block.Attr("against").MayReadResults(c.Outline.Runs[run].Block) || c.against[run] != "" && c.against[run] != path:
		diags.Errorf(audit.Block.Header, "Invalid against", "A run can be compared with one record, whose path must be known before it starts.")
	default:
		c.against[run] = path
	}
}

// runsRead lists the runs whose results a run's settings read.
func runsRead(values *settings.Values, runs []*syntax.Block) []*syntax.Block {
	stated := lists.Filter(slices.Collect(values.All()), func(setting settings.Setting) bool {
		return slices.ContainsFunc(setting.Attr.Refs, func(ref syntax.Ref) bool {
			return ref.Root() == "run" && (setting.Attr.Name != "extends" || len(ref.Path) > 2)
		})
	})
	return lists.Filter(runs, func(run *syntax.Block) bool {
		return slices.ContainsFunc(stated, func(setting settings.Setting) bool { return setting.Attr.MayReadResults(run) })
	})
}

func localPaths(values *settings.Values) []string {
	var paths []string
	for setting := range values.All() {
		if path := setting.LocalPath(); path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}
