package model

import (
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/objective"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

// judgeReferences judges the networks whose scores a policy or a student is held to.
func judgeReferences(r *facts.Run) (verdicts []rule.Verdict) {
	o := objective.Of(r)
	role := map[objective.Kind]string{objective.PolicyGradient: "reference", objective.Preference: "reference", objective.Distillation: "teacher"}[o.Kind]
	if role == "" || objective.Seen(r) != "" {
		return nil
	}
	for _, n := range o.References() {
		verdicts = append(verdicts, judgeReference(r, o, n, role))
	}
	if verdicts != nil {
		return verdicts
	}
	return judgeSelfReference(r, o)
}

func judgeReference(r *facts.Run, o *objective.Objective, n *objective.Network, role string) rule.Verdict {
	first := n.AtFirstStep()
	switch {
	case n.DrawsNoise:
		return rule.Found(job.Warning, n.At, "The "+role+" runs with dropout", "It gives other scores each time, which adds noise and a bias to the loss.\nCall eval() on it.")
	case len(n.Digests()) > 1 && !isOldPolicy(r, o, n):
		return rule.Found(job.Warning, n.At, "The "+role+" moves",
			"The weights of this %s change from step to step.\nUnless it is meant to follow the trained model, give it weights of its own, and keep them out of the optimiser.", n.Module)
	case role == "teacher" || first == nil || first[0].Batch.Policy.DrawsNoise || resumes(r):
		return rule.Held
	}
	// Without groups, the other model's scores may be the reward, as in distillation by a policy gradient.
	balances, _ := o.Steps[0].Balances(0.05)
	if c := n.Compare(first); c.Differs && (o.Kind == objective.Preference || slices.Contains(balances, objective.Balanced)) {
		return rule.Found(job.Warning, n.At, "The reference does not start equal to the policy",
			"Before any step, their logits differ by up to a relative %.2g.\nLoad the same weights into both, with any adapter that training starts from, and give both the same mask.", c.Distance).During(first[0].Batch.Step)
	}
	return rule.Held
}

func resumes(r *facts.Run) bool {
	steps, _ := r.Steps[0].Lead().Loaded()
	return steps > 0
}

// isOldPolicy is true for a copy that a ratio is taken to, unless the script calls it a reference.
func isOldPolicy(r *facts.Run, o *objective.Objective, n *objective.Network) bool {
	isNamed := slices.ContainsFunc(r.Lead.Copies.Networks, func(c *record.Copy) bool {
		return strings.HasPrefix(c.Role, "ref") && len(c.Values) > 0 && !numeric.EqualBits(c.Values[0], c.Values[len(c.Values)-1])
	})
	changed := lists.Find(n.Scored, func(s objective.Scored) bool { return s.Scores.Digest != n.Digest && s.Batch.Rank == 0 })
	justChanged := lists.Filter(n.Scored, func(s objective.Scored) bool { return s.Batch == changed.Batch })
	return o.Kind == objective.PolicyGradient && !isNamed && n.Trained == 0 && (n.IsCorrectedFor() || !n.Compare(justChanged).Differs)
}
