package interp

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec"
)

// Selection picks cases. Its zero value picks all.
type Selection struct {
	// Filter matches some part of a case's name. A case's whole name, as it is printed, selects it too.
	Filter string
	// Tags selects the cases that have any of them.
	Tags  []string
	Shard *Shard
}

// Of returns the selected cases, or else errors. A shard may be empty, but the selection that it is part of may not.
func (s Selection) Of(plan *spec.Plan) ([]*spec.Case, spec.Diagnostics) {
	if plan.Diagnostics.HasErrors() {
		return nil, plan.Diagnostics
	}
	named := slices.ContainsFunc(plan.Cases, func(c *spec.Case) bool { return c.Name == s.Filter })
	pattern, err := regexp.Compile(s.Filter)
	if err != nil && !named {
		return nil, callError("Invalid filter", "%v.", err)
	}
	cases := lists.Filter(plan.Cases, func(c *spec.Case) bool {
		matches := c.Name == s.Filter || err == nil && pattern.MatchString(c.Name)
		tagged := len(s.Tags) == 0 || slices.ContainsFunc(c.Tags, func(tag string) bool { return slices.Contains(s.Tags, tag) })
		return matches && tagged
	})
	switch {
	case len(plan.Cases) == 0:
		return nil, callError("Nothing matched", "These specs hold no test.")
	case len(cases) == 0:
		return nil, callError("Nothing matched", "The filter and tags leave none of the %d cases. trainspec list shows them.", len(plan.Cases))
	}
	return slices.DeleteFunc(cases, func(c *spec.Case) bool { return s.Shard != nil && shardOf(c, s.Shard.Count) != s.Shard.Index }), plan.Diagnostics
}

// shardOf depends on the name alone, so a case stays in its shard when others come and go, and wherever the checkout lies.
func shardOf(c *spec.Case, count int) int {
	digest := sha256.Sum256([]byte(c.Name))
	return int(binary.BigEndian.Uint64(digest[:])%uint64(count)) + 1
}

func callError(summary, detail string, args ...any) spec.Diagnostics {
	return spec.Diagnostics{{Severity: spec.Error, Summary: summary, Detail: fmt.Sprintf(detail, args...)}}
}
