package interp

import (
	"context"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/spec"
)

// firstUse is the first of the selected runs that trains a job.
type firstUse struct {
	c   *spec.Case
	run string
}

// foresee settles what would otherwise depend on which case is quicker: whose directory a shared job gets, and who runs alone.
func (in *invocation) foresee(ctx context.Context, cases []*spec.Case) {
	cases = lists.Filter(cases, func(c *spec.Case) bool { return !c.Skipped })
	// Cases after the first failure must leave no snapshot.
	if in.Jobs == 1 || in.FailFast && in.Update {
		in.Jobs = 1
		return
	}
	// builders has, for each job, the cases that train it and then build further jobs from results.
	// Those further jobs are not known yet, and one of them may be a job that another case measures.
	builders := map[string][]*spec.Case{}
	for _, c := range cases {
		jobs, complete := in.jobsKnownAhead(ctx, c)
		measures := c.MeasuresCost()
		in.alone[c] = measures || needsMachine(c)
		for _, settings := range jobs {
			if !complete {
				builders[settings] = append(builders[settings], c)
			}
			// A job is trained once, so whoever trains a measured one is alone too.
			if measures {
				in.alone[in.firstUses[settings].c] = true
				for _, builder := range builders[settings] {
					in.alone[builder] = true
				}
			}
		}
	}
}

// jobsKnownAhead lists the settings of a case's jobs that wait for no result, and whether that is all of them.
func (in *invocation) jobsKnownAhead(ctx context.Context, c *spec.Case) (jobs []string, complete bool) {
	for replica := range c.Seeds {
		for _, run := range c.Runs {
			encoded, refusals := c.Until(ctx).Job(run.Name, replica, nil)
			if refusals != nil {
				continue
			}
			settings := string(encoded)
			if _, used := in.firstUses[settings]; !used {
				in.firstUses[settings] = firstUse{c, run.Name}
			}
			jobs = append(jobs, settings)
		}
	}
	return jobs, len(jobs) == c.Seeds*len(c.Runs)
}
