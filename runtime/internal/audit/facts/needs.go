package facts

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// Need is some evidence that a rule cannot do without. It says why a run lacks that, or is "".
type Need func(*Run) string

// AllOf gives the reason of the first that is not met.
func AllOf(needs ...Need) Need {
	return func(r *Run) string {
		for _, need := range needs {
			if reason := need(r); reason != "" {
				return reason
			}
		}
		return ""
	}
}

func unless(isMet bool, reason string) string {
	if isMet {
		return ""
	}
	return reason
}

// Recorded needs collectors to have followed every rank to the end.
func Recorded(collectors ...record.Collector) Need {
	return func(r *Run) (reason string) {
		for _, p := range r.Processes() {
			for _, c := range collectors {
				reason = cmp.Or(reason, p.Gaps[c])
			}
		}
		return reason
	}
}

// FiniteStep needs a step that was taken before any number ceased to be finite.
func FiniteStep(r *Run) string {
	return cmp.Or(unless(!r.UpdatesNothing, "no weight was ever updated"), unless(len(r.Finite) > 0, "no step has finite numbers"))
}

// SeenPasses needs a forward and a backward pass to have been in view. Without them an audit cannot pass.
func SeenPasses(r *Run) string {
	if len(r.Lead.Passes) == 0 {
		return "no backward pass was seen: the gradients come from something other than backward(), torch.autograd.grad or torch.func.grad"
	}
	// A model that has no modules within it has no calls to see, and its graph is all of its forward pass.
	owners := map[string]bool{}
	for _, w := range r.Lead.Weights {
		owners[w.Name[:max(0, strings.LastIndex(w.Name, "."))]] = true
	}
	return unless(len(owners) < 2 || r.sawCalls(),
		"no forward pass was seen: none of the model's modules was called in view. If torch.compile hides them, the script must be able to take two more steps without it")
}

func (r *Run) sawCalls() bool {
	return slices.ContainsFunc(r.Steps, func(s *Step) bool {
		return slices.ContainsFunc(s.Lead().Passes, func(pass *record.Pass) bool { return pass.Calls > 0 })
	})
}

// PredictsTokens is not met by a script that is seen to train something else.
func PredictsTokens(r *Run) string {
	isUnknown := Recorded(record.OfTokens)(r) != "" || len(r.Finite) == 0 || SeenPasses(r) != ""
	return unless(isUnknown || len(r.Text().Batches) > 0 || r.HasVocabularyHead(), "the model does not predict tokens")
}

// LanguageModel is not met by a script that is seen to train something other than the prediction of next tokens.
func LanguageModel(r *Run) string {
	switch t := r.Text(); {
	case len(t.Batches) == 0 || SeenPasses(r) != "":
		return PredictsTokens(r)
	case t.Ahead == 0:
		return unless(!r.reconstructsInput(), "the model reconstructs its input, as an autoencoder or a masked language model does")
	default:
		return unless(t.Ahead > 0 || SupervisedIn(RowsOf(t.Batches)) == 0, "this is not next-token training")
	}
}

// HasVocabularyHead is true for a model that looks as if it predicts tokens.
func (r *Run) HasVocabularyHead() bool {
	hasHead := func(table *record.Weight) bool {
		return table.Owner == "Embedding" && len(table.Shape) == 2 && table.Shape[0] != table.Shape[1] &&
			slices.ContainsFunc(r.Lead.Weights, func(w *record.Weight) bool { return w.Owner == "Linear" && slices.Equal(w.Shape, table.Shape) })
	}
	return slices.ContainsFunc(r.Lead.Weights, hasHead) || r.IsNamedLanguageModel()
}

// IsNamedLanguageModel goes by the class, as transformers names it.
func (r *Run) IsNamedLanguageModel() bool {
	return slices.ContainsFunc(r.Lead.Models, languageModelName.MatchString)
}

var languageModelName = regexp.MustCompile(`CausalLM|LMHead`)

// reconstructsInput is true for a model that reads both ways, from an input with noise or through a latent code.
func (r *Run) reconstructsInput() bool {
	outcome, _ := r.JudgeLeak(record.OfFuture)
	return outcome >= Leaks && (r.Text().Share < NearlyAll || IsOnlyThroughSummary(r.Lead.Leaks[record.OfFuture]))
}

// CrossEntropy is not met by a script that is seen to train tokens with another loss.
func CrossEntropy(r *Run) string { return cmp.Or(PredictsTokens(r), r.Text().otherLoss) }

// BackwardPasses needs the gradients to come from some.
func BackwardPasses(r *Run) string {
	return unless(len(r.Lead.Passes) > 0, "the gradients do not come from backward()")
}

// SupervisedTokens needs some position to be trained on a token.
func SupervisedTokens(r *Run) string {
	t := r.Text()
	return cmp.Or(Recorded(record.OfTokens)(r), unless(len(t.Batches) > 0, "no model was seen to predict tokens"), unless(SupervisedIn(RowsOf(t.Batches)) > 0, "no token is supervised"))
}

// Targets needs a model that is trained on its own tokens, at some distance.
func Targets(r *Run) string {
	return cmp.Or(SupervisedTokens(r), unless(r.Text().Ahead >= 0, "this is not next-token training"))
}

// NextTokens needs the targets to be right too.
func NextTokens(r *Run) string {
	return cmp.Or(Targets(r), unless(r.Text().Ahead == 1, "the targets are not the next tokens"))
}

// TokenWeights needs a cross entropy, whose gradient shows how much each token weighs.
func TokenWeights(r *Run) string {
	shows := slices.ContainsFunc(RowsOf(r.Text().Batches), func(row *Row) bool { return MeasuredWeights(row) != nil })
	return cmp.Or(SupervisedTokens(r), r.Text().otherLoss, unless(shows, "the model is too sure of every token for its weight to show"))
}

// These are reasons that several rules give.
const (
	OneStep    = "only one step was seen"
	NoRowsSeen = "the model's inputs were not seen"
	NoPacks    = "no row holds several samples"
	NotProbed  = "the script ended before it could be probed"
)
