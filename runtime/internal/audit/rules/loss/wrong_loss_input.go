/*
# wrong_loss_input

A loss function is given probabilities where logits belong, or the reverse.

## What it finds

Logits are a model's raw scores. A softmax or a sigmoid turns them into probabilities. Each of PyTorch's losses expects one of these, or the logarithms of probabilities, and takes the others without complaint. trainspec [runs the step again](../audit.md#experiments), and finds:

| the function | is given |
|---|---|
| `cross_entropy`, `log_softmax` | the output of a softmax or a sigmoid |
| `binary_cross_entropy_with_logits`, `logsigmoid` | the output of a sigmoid or a softmax |
| `nll_loss`, `ctc_loss`, `kl_div` | logits or probabilities |
| `cross_entropy`, `nll_loss`, `ctc_loss` | a `log_softmax` along another axis than the classes |
| `kl_div` with `log_target=True` | a target that holds no logarithms |

## Why it hurts

A second softmax flattens the predictions, so the gradient vanishes for the rows that are most wrong. Without a softmax, the loss has no floor, and the logits grow without end.

## Example

```python
loss = F.cross_entropy(logits.softmax(-1), classes)
```

Instead:

```python
loss = F.cross_entropy(logits, classes)
```

## When it may be a choice

A sigmoid may be meant to bound the logits of a cross entropy, which is a warning. So is a softmax before a `log_softmax`. An `nll_loss` that only picks values out, as in a focal loss, is passed over.
*/

package loss

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/audit/rule"
	"github.com/trainspec/trainspec/runtime/job"
)

func init() {
	rule.Register(rule.Rule{
		Name: "wrong_loss_input", Area: rule.Loss, Topic: "inputs",
		Check: wrongLossInput,
	})
}

// layers are the nodes of a graph that give raw scores.
var layers = []string{"Addmm", "Mm", "Bmm", "Linear", "Convolution", "Relu", "Tanh", "NativeBatchNorm", "CudnnBatchNorm", "NativeLayerNorm"}

func wrongLossInput(r *facts.Run) rule.Verdict {
	worst, inputs := rule.Verdict{Reason: facts.Experimented(r)}, 0
	for _, e := range r.Experiments() {
		for _, input := range e.Trace.LossInputs {
			worst, inputs = rule.Join(worst, judgeLossInput(input, cmp.Or(input.Function.At, e.At))), inputs+1
		}
	}
	if inputs == 0 && worst.Holds() {
		return rule.DoesNotApply("the loss calls no function that expects logits or their like")
	}
	return worst
}

func judgeLossInput(input record.LossInput, at *job.SourceLine) rule.Verdict {
	name, producer := input.Function.Name, input.Producer
	wantsLogarithms := name == "nll_loss" && input.IsWholeLoss || name == "ctc_loss" || name == "kl_div"
	isProbability, isNormalised := producer == "Softmax" || producer == "Sigmoid", input.LogOfTotal.Or(math.Inf(1)) < 0.02
	switch {
	case input.HasPlainTarget:
		return rule.Found(job.Error, at, "A loss is given probabilities where their logarithms belong",
			"kl_div() has log_target=True, but its target holds no negative number.\nGive it the log_softmax of the target, or leave log_target out.")
	case producer == "LogSoftmax" && input.LogOfTotal != nil && !isNormalised:
		return rule.Found(job.Error, at, "The probabilities add up along the wrong axis",
			"%s() is given the output of a log_softmax, but the probabilities of a row's classes do not add up to 1.\nGive log_softmax the axis of the classes.", name)
	case wantsLogarithms && isProbability:
		return rule.Found(job.Error, at, "A loss is given probabilities where their logarithms belong",
			"%s() is given the output of a %s.\nGive it the output of log_softmax.", name, strings.ToLower(producer))
	case wantsLogarithms && !isNormalised && slices.Contains(layers, producer):
		return rule.Found(job.Error, at, "A loss is given logits where logarithms of probabilities belong",
			"%s() is given a layer's raw output, and does not normalise it, so the loss falls without end as the logits grow.\nApply log_softmax first. cross_entropy does that itself.", name)
	case isProbability && name != "nll_loss":
		isCertain := name == "cross_entropy" && producer == "Softmax" || strings.Contains(name, "with_logits") || name == "log_sigmoid"
		return rule.Found(rule.ErrorIf(isCertain), at, "A loss is given probabilities where logits belong",
			"%s() is given the output of a %s, and turns that into probabilities again. The predictions can then never be confident.\nGive it the logits.", name, strings.ToLower(producer))
	}
	return rule.Held
}
