package eval

import (
	"fmt"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/trainspec/trainspec/spec/internal/diag"
	"github.com/trainspec/trainspec/spec/internal/schema"
	"github.com/trainspec/trainspec/spec/internal/syntax"
)

// test expands one test block into cases.
type test struct {
	block     *syntax.Block
	suiteName string
	// base sees the test's declarations, but no case and no run.
	base *scope
	// references holds each run's, by what is foreseen of its results, since they are slow to build.
	references map[foreseenRun]cty.Value
	// decoded holds each run's latest results, for the same reason.
	decoded map[*syntax.Block]decodedRun
}

// scope makes a fresh scope for a case. referenceTo gives the value of run.NAME.
func (t *test) scope(p point, referenceTo func(run *syntax.Block) cty.Value, diags *diag.Collector) *scope {
	runs := map[string]cty.Value{}
	for _, run := range t.block.Children(schema.Run) {
		runs[run.Name] = referenceTo(run)
	}
	s := newScope(maps.Clone(t.base.roots), t.base.shared, diags)
	s.suite, s.test = t.base.suite, t.block
	s.roots["case"], s.roots["run"] = p.value(), cty.ObjectVal(runs)
	return s
}

func (t *test) cases() []*Case {
	if len(t.block.Children(schema.Matrix, schema.Sweep)) == 0 {
		return []*Case{t.plan(nil)}
	}
	grids, ok := t.grids()
	if !ok {
		return nil
	}
	defer func() { t.base.diags.Case = "" }()

	var cases []*Case
	named := map[string]point{}
	for _, g := range grids {
		first := len(cases)
		for _, p := range g.points() {
			t.base.diags.Case = t.block.Name + p.String()
			if t.excludes(g, p) {
				continue
			}
			if earlier, taken := named[p.String()]; !taken {
				named[p.String()] = p
				cases = append(cases, t.plan(p))
			} else if render(earlier.value()) != render(p.value()) {
				t.base.diags.Errorf(g.block.Header, "Two cases share a name", "An earlier block gives this name to other values.")
			}
		}
		t.base.diags.Case = ""
		t.reportIdentical(g, cases[first:])
	}
	if cases == nil {
		c := t.newCase(nil)
		c.Skipped, c.SkipReason = true, "exclude drops every case"
		return []*Case{c}
	}
	return cases
}

func (t *test) grids() (grids []grid, ok bool) {
	ok = true
	total := 0.0
	for _, block := range t.block.Children(schema.Matrix, schema.Sweep) {
		g, usable := t.base.grid(block)
		if total += g.size(); usable && total > MaxCases {
			t.base.diags.Errorf(block.Header, "Too many cases",
				"This gives the test %.0f cases, and the limit is %d. A sweep varies one axis at a time, and needs far fewer.", total, MaxCases)
			return nil, false
		}
		grids, ok = append(grids, g), ok && usable
	}
	return grids, ok
}

func (t *test) excludes(g grid, p point) bool {
	exclude := g.block.Attr("exclude")
	return exclude != nil && t.scope(p, t.awaited, t.base.diags).setting(exclude).Value == true
}

// reportIdentical finds an axis that changes nothing: a test that seems to cover an option, and does not.
func (t *test) reportIdentical(g grid, cases []*Case) {
	first := map[string]*Case{}
	for _, c := range cases {
		jobs, comparable := c.jobsDigest()
		if !comparable || c.Allows(schema.IdenticalCases) {
			continue
		}
		twin := first[jobs]
		if twin == nil {
			first[jobs] = c
			continue
		}
		axis := 0
		for twin.Axes[axis] == c.Axes[axis] {
			axis++
		}
		name := c.Axes[axis].Name
		t.base.diags.Add(g.block.Attr(name).Range, diag.Diagnostic{
			Severity: diag.Error, Rule: schema.IdenticalCases, Summary: "Two cases resolve to identical jobs",
			Detail: fmt.Sprintf("%s and %s train exactly the same thing. Use case.%s in a setting, or add allow = [%q] to the test.",
				twin.Name, c.Name, name, schema.IdenticalCases),
		})
	}
}

func (c *Case) jobsDigest() (digest string, comparable bool) {
	for _, name := range slices.Sorted(maps.Keys(c.Outline.Runs)) {
		values := c.Outline.Runs[name]
		if !values.Whole() {
			return "", false
		}
		digest += fmt.Sprintf("%x%v%s", values.Digest(), c.probes[name], c.against[name])
	}
	return digest, digest != "" && !c.flawed
}
