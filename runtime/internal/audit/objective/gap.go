package objective

import (
	"cmp"
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// falseAlarms bounds the chance that tokens which the policy drew are taken for another distribution's. Each
// alternative's likelihood ratio has a mean of 1, so it exceeds x with a chance of at most 1/x, whatever the lengths.
const falseAlarms = 1e-6

// Gap is how far the sampler is from the policy.
type Gap struct {
	// Nats is how far apart a token's two log-probabilities are, on average. A fit gives only the mean of their difference.
	Nats   float64
	Tokens int
	// Fitted is nil if the sampler's probabilities were seen. Otherwise it is the likeliest of the alternatives.
	Fitted *record.Alternative
	// IsSignificant is set if chance does not explain that, and IsSharp if the tokens rule out a temperature that is a quarter off.
	IsSignificant, IsSharp bool
}

// Gap has no tokens if it could not be measured.
func (o *Objective) Gap() Gap {
	if sampler := o.Sampler(); sampler != nil {
		ratios := lists.FlatMap(sampler.Fresh(), func(s Scored) []float64 { _, each := s.LogRatios(s.Trained); return each })
		if ratios != nil {
			return Gap{Nats: numeric.Mean(lists.Map(ratios, math.Abs)), Tokens: len(ratios)}
		}
	}
	return o.fit()
}

func (o *Objective) fit() (gap Gap) {
	var totals []record.Alternative
	for _, b := range lists.Filter(o.run.Text().Batches, o.isAsSampled) {
		if gap.Tokens += b.Policy.TokensTried; totals == nil {
			totals = slices.Clone(b.Policy.Alternatives)
			continue
		}
		for i := range min(len(totals), len(b.Policy.Alternatives)) {
			totals[i].Evidence += b.Policy.Alternatives[i].Evidence
		}
	}
	if totals == nil {
		return Gap{}
	}
	best := slices.MaxFunc(totals, func(a, b record.Alternative) int { return cmp.Compare(a.Evidence, b.Evidence) })
	gap.Fitted, gap.Nats = &best, max(0, float64(best.Evidence)/float64(gap.Tokens))
	gap.IsSignificant = float64(best.Evidence) > math.Log(float64(len(totals))/falseAlarms)
	temperature, _ := o.Temperature()
	gap.IsSharp = !slices.ContainsFunc(totals, func(a record.Alternative) bool {
		return a.Temperature > 0 && math.Abs(math.Log(float64(a.Temperature)/temperature)) > 0.22 && a.Evidence > -3
	})
	return gap
}

// isAsSampled leaves out a micro-batch whose weights vary within its rows, since its loss may correct for an older sampler.
func (o *Objective) isAsSampled(b *facts.MicroBatch) bool {
	own := lists.Filter(o.Answers, func(a *Answer) bool { return a.Batch == b && a.IsWeighed() })
	return b.Policy != nil && b.Policy.TokensTried > 0 && 2*lists.Count(own, (*Answer).IsFlat) > len(own)
}

// Temperature is that of the loss. It is not known if the gradient is also of something else, such as a whole distribution.
func (o *Objective) Temperature() (temperature float64, isKnown bool) {
	weighed := lists.Filter(o.Answers, (*Answer).IsWeighed)
	residuals := lists.FlatMap(weighed, func(a *Answer) []float64 { return a.Values(a.Batch.Residuals, a.Measured()) })
	if residuals == nil {
		return 0, false
	}
	temperatures := lists.Map(weighed, func(a *Answer) float64 { return float64(a.Batch.Temperature) })
	return numeric.Median(temperatures), numeric.Median(residuals) < 0.01+o.Rounding
}
