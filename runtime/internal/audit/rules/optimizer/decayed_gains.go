/*
# decayed_gains

Weight decay acts on norms' gains or on biases.

## What it finds

A norm's gain, or a bias, is in a parameter group that has weight decay. It is a warning if the script spares other such tensors, since its filter has then probably missed these. It is an error if the run's spec states `weight_decay`, which is defined to skip them. A learned token that is decayed while another is spared, such as a ViT's registers beside its class token, is a warning.

## Why it hurts

Decay pulls a gain towards 0, and so shrinks the layer's output. Filters that go by name often miss a norm that is named differently.

## Example

```python
spared = [p for name, p in model.named_parameters() if "bias" in name or "LayerNorm" in name]
```

Instead:

```python
spared = [p for p in model.parameters() if p.dim() < 2]
```

## When it may be a choice

PyTorch's default decays every tensor, and many recipes keep that. If no tensor is spared, the finding is only a note.
*/

package optimizer

import (
	"regexp"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

var normName = regexp.MustCompile(`(?i)norm|(^|[._])(ln|bn|rms)(\d|[._]|$)|gain|gamma`)

func isGainOrBias(w *record.Weight) bool {
	isVector := len(w.Shape) == 1 || len(w.Shape) > 1 && slices.Max(w.Shape) == w.Size()
	startsAtOne := len(w.Initial) > 1 && !slices.ContainsFunc(w.Initial, func(x float32) bool { return x != 1 && x != 0 }) && !numeric.AllZero(w.Initial)
	return isVector && (strings.HasSuffix(w.Name, "bias") || normName.MatchString(w.Name) || normName.MatchString(w.Owner) || startsAtOne)
}

func init() {
	rule.Register(rule.Rule{
		Name: "decayed_gains", Area: rule.Optimizer, Topic: "weight decay",
		Requires: []facts.Need{facts.OptimizedWeights}, Check: decayedGains,
	})
}

func decayedGains(r *facts.Run) rule.Verdict {
	worst := rule.Held
	for _, s := range r.Finite {
		own := s.Lead()
		worst = rule.Join(worst, decayedTokens(own))
		var decayed, spared []int
		var decay float64
		for _, t := range own.Tensors {
			switch rate := float64(own.Groups[t.Group]["weight_decay"]); {
			case !isGainOrBias(own.Process.Weights[t.Weight]):
			case rate > 0:
				decayed, decay = append(decayed, t.Weight), rate
			default:
				spared = append(spared, t.Weight)
			}
		}
		if decayed == nil {
			continue
		}
		severity, why := job.Note, "Most recipes spare them, and PyTorch's default does not."
		switch {
		case r.Declares("weight_decay"):
			severity, why = job.Error, "The run states weight_decay, which skips norms and biases."
		case spared != nil:
			severity, why = job.Warning, "The script spares others, such as "+facts.WeightName(own.Process, spared[0])+", so its filter may have missed these."
		}
		worst = rule.Join(worst, rule.Found(severity, own.At, "Norm gains or biases get weight decay",
			"A decay of %g acts on %s. %s\nTo spare them, give the tensors with fewer than 2 dimensions a group with weight_decay=0.", decay, facts.WeightNames(own.Process, decayed), why).OfTensors(own.Process, decayed...))
	}
	return worst
}

var learnedToken = regexp.MustCompile(`(?i)tokens?$`)

// decayedTokens finds a learned token, such as a ViT's registers, that is decayed while one beside it is spared.
func decayedTokens(own *facts.RankStep) rule.Verdict {
	var decayed, spared []int
	for _, t := range own.Tensors {
		switch w := own.Process.Weights[t.Weight]; {
		case !learnedToken.MatchString(w.Name) || len(w.Shape) < 2:
		case own.Groups[t.Group]["weight_decay"] > 0:
			decayed = append(decayed, t.Weight)
		default:
			spared = append(spared, t.Weight)
		}
	}
	if decayed == nil || spared == nil {
		return rule.Held
	}
	return rule.Found(job.Warning, own.At, "A learned token gets weight decay", "Decay acts on %s, although the script spares %s. Its filter may have missed that.",
		facts.WeightNames(own.Process, decayed), facts.WeightNames(own.Process, spared)).OfTensors(own.Process, decayed...)
}
