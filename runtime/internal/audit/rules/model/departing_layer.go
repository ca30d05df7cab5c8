package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/internal/audit/words"
	"github.com/trainspec/trainspec/runtime/job"
)

// departingLayer says where a model first departs from the one that transformers builds, and why. It holds if none does.
func departingLayer(l *record.LayerReplay) rule.Verdict {
	units, buffers := l.Units, l.Buffers
	// What the buffers do not explain is the graver finding.
	if l.WithOwnBuffers != nil && facts.DepartingUnits(*l.WithOwnBuffers) != nil {
		units, buffers = *l.WithOwnBuffers, nil
	}
	departing := facts.DepartingUnits(units)
	if departing == nil {
		return rule.Held
	}
	unit := departing[0]
	d, part, what := firstDeparture(unit)
	severity, cause := job.Error, likelyCause(l, unit, part)
	switch {
	case len(buffers) > 0:
		severity, cause = blameBuffers(buffers)
	case l.OwnMask && cause == "":
		severity, cause = job.Warning, "The script gives the model an attention mask of its own, which kernels may read differently."
	case cause == "":
		cause = "Look for a custom kernel, or for a setting that was changed after the model was built."
		if l.Attention != "" && l.Attention != "eager" {
			cause += fmt.Sprintf(` Attention runs on %q: if attn_implementation="eager" agrees, that kernel is the cause.`, l.Attention)
		}
	}
	summary := "The forward pass differs from the reference"
	if !facts.IsForward(d) {
		summary = "The gradients differ from the reference"
	}
	names := lists.Map(departing, func(u record.ReplayedUnit) string { return cmp.Or(u.Name, l.Model) })
	others := ""
	if len(names) > 1 {
		others = fmt.Sprintf(" It goes on in %s.", words.Listed(names[1:]))
	}
	v := rule.Found(severity, l.At, summary,
		"Against %s as transformers builds it from the config, with the script's own weights, %s is off by %.2g of its size. In %s, rounding moves it by %.2g.%s\n%s",
		l.Model, what, d.Distance, l.Precision, d.Floor, others, cause).Of(job.Subjects{Modules: names})
	if !facts.IsForward(d) {
		return v.ExplainedBy("wrong_gradient", "no_gradient")
	}
	return v.ExplainedBy("sees_future", "padding_attended")
}

// firstDeparture also gives the module within the unit that is at fault, and words for the tensor.
func firstDeparture(u record.ReplayedUnit) (d record.Distance, part, what string) {
	decisive := facts.Decisive(u)
	if d = decisive[slices.IndexFunc(decisive, facts.Departs)]; d.Kind == record.UnitOutput {
		d = u.Distances[slices.IndexFunc(u.Distances, facts.Departs)]
	}
	owner := d.Name[:max(0, strings.LastIndex(d.Name, "."))]
	switch d.Kind {
	case record.UnitInput:
		return d, "", "the input of " + u.Name
	case record.InnerInput:
		return d, owner, fmt.Sprintf("what %s computes for its %s", within(u.Name, owner), d.Name[strings.LastIndex(d.Name, ".")+1:])
	case record.WeightGradient:
		return d, owner, "the outputs agree, but the gradient of " + within(u.Name, d.Name)
	case record.InputGradient:
		return d, "", fmt.Sprintf("the outputs agree, but the gradient that %s passes back", u.Name)
	}
	if u.Name == "" {
		return d, "", "every layer agrees, but the output " + d.Name
	}
	return d, d.Name, "the output of " + within(u.Name, d.Name)
}

func within(outer, inner string) string { return strings.Trim(outer+"."+inner, ".") }

func blameBuffers(buffers []record.OtherBuffer) (job.Severity, string) {
	if i := slices.IndexFunc(buffers, func(b record.OtherBuffer) bool { return !b.IsRounded }); i >= 0 {
		return job.Error, fmt.Sprintf("The buffer %s is not what the config gives, and that explains it. A buffer is worked out when the model is built, so set the config before that.", buffers[i].Name)
	}
	return job.Warning, fmt.Sprintf("The buffer %s has been cast to half precision, and that explains it. It is not saved, so a loaded model has other values.\n"+
		"Pass dtype to from_pretrained or from_config, in place of casting the whole model.", buffers[0].Name)
}

// likelyCause prefers what is set on the module at fault, or around it. It is empty if the unit looks like the reference's.
func likelyCause(l *record.LayerReplay, u record.ReplayedUnit, part string) string {
	nearness := func(s record.OtherSetting) (shared int) {
		for shared < min(len(s.Module), len(part)) && s.Module[shared] == part[shared] {
			shared++
		}
		return shared
	}
	if len(u.Settings) == 0 {
		if len(l.Patches) == 0 {
			return ""
		}
		return fmt.Sprintf("The likely cause: transformers' %s has been replaced by %s.", l.Patches[0].Name, l.Patches[0].Script)
	}
	s := slices.MaxFunc(u.Settings, func(a, b record.OtherSetting) int { return nearness(a) - nearness(b) })
	switch module := within(u.Name, s.Module); s.Name {
	case "forward":
		return fmt.Sprintf("The likely cause: %s runs %s in place of %s.", module, s.Script, s.Reference)
	case "hook":
		return fmt.Sprintf("The likely cause: %s has the hook %s.", module, s.Script)
	default:
		return fmt.Sprintf("The likely cause: %s.%s is %s, where the config gives %s.", module, s.Name, s.Script, s.Reference)
	}
}
