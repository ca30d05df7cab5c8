package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/job"
)

const replayRule = "differs_from_reference"

// differsFromReference needs a device, so its verdict comes later, from AddReplay. This says why there is none.
func differsFromReference(r *Run) verdict {
	return unchecked("%s", cmp.Or(r.whyNoReplay(), "no step was replayed"))
}

func (r *Run) whyNoReplay() string {
	switch reason := r.text.whyNotNextToken(); {
	case reason != "" || r.lead.Replay == nil:
		return reason
	case r.lead.Replay.Unchecked != "":
		return r.lead.Replay.Unchecked
	case r.replayedStep() == nil:
		return "the last step has numbers that are not finite"
	}
	return ""
}

func (r *Run) replayedStep() *step {
	for _, s := range r.sound {
		if slices.Contains(s.lead().passes, r.lead.Passes[r.lead.Replay.Pass]) {
			return s
		}
	}
	return nil
}

// StepToReplay is nil if there is none. pid is that of the process which left it.
func (r *Run) StepToReplay() (_ *record.Replay, pid int) {
	if r.whyNoReplay() != "" {
		return nil, 0
	}
	return r.lead.Replay, r.lead.PID
}

// AddFailedReplay says in an audit why the built-in trainer could not take the step that was left in dir.
func (r *Run) AddFailedReplay(audit *job.Audit, reason, dir string) {
	reason, _, _ = strings.Cut(strings.NewReplacer(dir+"/", "", dir, "the model").Replace(reason), "\n")
	replace(audit, unchecked("the built-in trainer could not replay a step: %s", reason))
}

// AddReplay judges what became of StepToReplay.
func (r *Run) AddReplay(audit *job.Audit, c *job.TensorComparison) {
	s := r.replayedStep()
	c.Step, audit.Replay = s.number, c
	audit.Seen = append(audit.Seen, r.describeReplay(s, c))
	if precise := c.InFP32; precise != nil {
		precise.Step = s.number
		line := "the same step in fp32, to see past that noise: " + precise.Summary()
		if showsHiddenBug(precise, c) {
			c, audit.Replay = precise, precise
		} else if precise.Outcome == job.Differ {
			line += ", which values stored in half precision may explain"
		}
		audit.Seen = append(audit.Seen, line)
	}
	switch c.Outcome {
	case job.Differ:
		replace(audit, r.judgeDeparture(audit, c))
		return
	case job.Agree:
		replace(audit, held)
	default: // fp32 cannot clear a script that does not train in it
		replace(audit, unchecked("too noisy to judge: %s", c.DescribeNoise()))
	}
	r.nameWeighingFault(audit, s)
}

// showsHiddenBug discounts a small difference in the forward pass. That may come of half precision itself,
// as when RoPE's frequencies are stored in it.
func showsHiddenBug(precise, noisy *job.TensorComparison) bool {
	wrongBackward := isBackwardOnly(precise) &&
		slices.ContainsFunc(precise.Beyond(job.Gradient), func(d job.TensorDistance) bool { return d.Distance > gradientTolerance })
	return precise.Outcome == job.Differ && (precise.Fault != "" || wrongBackward || exceedsNoise(precise, noisy))
}

func isBackwardOnly(c *job.TensorComparison) bool {
	return c.Beyond(job.Activation, job.LogProbability) == nil
}

// exceedsNoise reports whether some distance is beyond even the tolerance of a noisier comparison.
func exceedsNoise(c, noisy *job.TensorComparison) bool {
	return slices.ContainsFunc(c.Tensors, func(d job.TensorDistance) bool {
		i := slices.IndexFunc(noisy.Tensors, func(n job.TensorDistance) bool { return n.Kind == d.Kind && n.Name == d.Name })
		return i >= 0 && d.Distance > noisy.Tolerance*noisy.Tensors[i].Floor
	})
}

func replace(audit *job.Audit, v verdict) {
	audit.Unchecked = slices.DeleteFunc(audit.Unchecked, func(u job.Unchecked) bool { return u.Rule == replayRule })
	v.addTo(audit, replayRule)
}

func (r *Run) describeReplay(s *step, c *job.TensorComparison) string {
	targets := 0
	for _, row := range r.lead.Replay.Rows {
		targets += len(slices.DeleteFunc(slices.Clone(row.Targets), func(target int32) bool { return target < 0 }))
	}
	line := fmt.Sprintf("replay: %d of the %s of %s", targets, count(r.text.supervisedAt(s), "supervised token"), s.when(0))
	if r.lead.Replay.Uncompiled {
		line += ", without torch.compile"
	}
	return fmt.Sprintf("%s; %s", line, c.Summary())
}

func (r *Run) judgeDeparture(audit *job.Audit, c *job.TensorComparison) verdict {
	step := r.lead.Replay
	summary, detail := describeDeparture(c)
	severity, advice := job.Error, "The built-in trainer follows the model's config. Look for a patched layer, a custom kernel, or a setting that was changed after the model was built."
	switch {
	case c.Fault != "":
		advice = c.NameFault()
	case step.OwnMask:
		severity, advice = job.Warning, "The script gives the model an attention mask of its own. If that is a causal one, look for a mistake in it."
	case step.Attention != "" && step.Attention != "eager":
		advice += fmt.Sprintf(` Attention runs on %q: if attn_implementation="eager" agrees, that kernel is the cause.`, step.Attention)
	}
	backwardOnly := isBackwardOnly(c)
	// Another rule may have named the cause already, and may have been allowed.
	if slices.ContainsFunc(audit.Findings, func(f job.Finding) bool {
		return f.Rule == c.Fault || backwardOnly && f.Severity == job.Error && (f.Rule == gradientRule || f.Rule == "no_gradient")
	}) {
		severity = job.Note
	} else if backwardOnly && severity == job.Error {
		supersede(audit, gradientRule)
	}
	return found(severity, step.At, summary, "From the script's own weights, rows and token weights at step %d, without dropout, %s\n%s", c.Step, detail, advice)
}

// supersede takes back a rule's warning, where the replay's error says more of the same cause.
func supersede(audit *job.Audit, rule string) {
	if i := slices.IndexFunc(audit.Findings, func(f job.Finding) bool { return f.Rule == rule }); i >= 0 {
		audit.Findings = slices.Delete(audit.Findings, i, i+1)
		unchecked("%s has found the gradients wrong", replayRule).addTo(audit, rule)
	}
}

// describeDeparture follows the step forward through the layers, and then back.
func describeDeparture(c *job.TensorComparison) (summary, detail string) {
	forward, backward := c.Beyond(job.Activation, job.LogProbability), c.Beyond(job.Gradient)
	if forward != nil {
		place := "the log-probabilities are off"
		if first := forward[0]; first.Kind == job.Activation {
			place = "the first output that departs is that of " + first.Name
		} else if c.UsualFloor(job.Activation) > 0 {
			place = "every layer's output agrees, but " + place
		}
		return "The forward pass differs from the reference", fmt.Sprintf("%s: %s.\n%s", place, forward[0].Describe(), c.Table(job.LogProbability, job.Gradient))
	}
	// Every tensor before a wrong backward pass is off too. Those outside the layers may be the embedding's.
	first := slices.MaxFunc(backward, func(a, b job.TensorDistance) int {
		return cmp.Or(backwardOrder(a)-backwardOrder(b), cmp.Compare(a.Floors(), b.Floors()))
	})
	place := first.Name
	if first.Layer != nil {
		place = fmt.Sprintf("layer %d, most of all in %s", *first.Layer, first.Name)
	}
	return "The gradients differ from the reference", fmt.Sprintf("the outputs agree within their noise. Going backward, the gradients first depart at %s: %s.\n%s", place, first.Describe(), c.Table(job.Gradient))
}

// backwardOrder is higher for a tensor that the backward pass reaches sooner.
func backwardOrder(d job.TensorDistance) int {
	switch {
	case d.Layer != nil:
		return *d.Layer
	case strings.Contains(d.Name, "embed") || strings.Contains(d.Name, ".wte.") || strings.Contains(d.Name, ".wpe."):
		return -1
	}
	return 1 << 20
}
