package objective

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// Network is one that took the trained tokens and got no gradient. A sampler that also scores them is listed for each.
type Network struct {
	record.Network
	// Samples is set if these are the scores of its sampling, and IsSampler if it samples at all.
	Samples, IsSampler bool
	Scored             []Scored
	objective          *Objective
}

// Scored is an answer with one network's scores.
type Scored struct {
	*Answer
	Scores *record.Scores
}

// Networks lists those that had a fair share of the answers. Others have only a first word in common with them.
func (o *Objective) Networks() (networks []*Network) {
	add := func(a *Answer, scores *record.Scores, samples bool) {
		if scores == nil || 2*len(a.Known(a.Trained, scores.Logits)) <= len(a.Trained) {
			return
		}
		// Each rank numbers its networks alike, since they all run one script.
		n := lists.Find(networks, func(n *Network) bool { return n.Number == scores.Number && n.Samples == samples })
		if n == nil {
			n = &Network{Network: scores.Network, Samples: samples, objective: o}
			networks = append(networks, n)
		}
		n.Scored = append(n.Scored, Scored{a, scores})
	}
	for _, a := range lists.Filter(o.Answers, func(a *Answer) bool { return a.Batch.Policy != nil }) {
		add(a, a.Sampler(), true)
		for _, scores := range a.Batch.Policy.Scorers {
			add(a, scores, false)
		}
	}
	for _, n := range networks {
		n.IsSampler = slices.ContainsFunc(networks, func(other *Network) bool { return other.Samples && other.Number == n.Number })
	}
	return networks
}

// Sampler is nil unless it was in view.
func (o *Objective) Sampler() *Network {
	return lists.Find(o.Networks(), func(n *Network) bool { return n.Samples && o.IsSampled })
}

// References lists the networks that are neither the policy nor a copy that samples for it. A teacher is one.
func (o *Objective) References() []*Network {
	return lists.Filter(o.Networks(), func(n *Network) bool { return !n.IsPolicy() && !n.IsSampler })
}

// IsPolicy is true for the trained network itself.
func (n *Network) IsPolicy() bool { return n.Trained > 0.5 }

// Fresh lists the answers that were trained with no step since this network had them.
func (n *Network) Fresh() []Scored {
	return lists.Filter(n.Scored, func(s Scored) bool { return s.Scores.StepsSince == 0 })
}

// AtFirstStep lists those that were trained before any weight moved.
func (n *Network) AtFirstStep() []Scored {
	return lists.Filter(n.Fresh(), func(s Scored) bool { return s.Batch.Step == n.objective.run.Steps[0] })
}

// Digests lists the different states of its weights on the first rank.
func (n *Network) Digests() []int64 {
	own := lists.Filter(n.Scored, func(s Scored) bool { return s.Batch.Rank == 0 })
	return lists.SortedSet(lists.Map(own, func(s Scored) int64 { return s.Scores.Digest }))
}

// Comparison holds a network's logits against the policy's.
type Comparison struct {
	// Scale is the network's logits over the policy's. If they are one network, that is the loss's temperature.
	Scale float64
	// Distance is the worst of the rows' typical differences, relative to the logits' size.
	Distance float64
	// Differing are the answers at which that is more than rounding.
	Differing []Scored
	Differs   bool
}

// Compare goes by each row's median, since a row may have its first words in common with that of another image.
func (n *Network) Compare(scored []Scored) (c Comparison) {
	logits := func(s Scored) (own, other []float64) {
		positions := s.Known(s.Trained, s.Scores.Logits, s.Batch.Policy.Logits)
		return s.Values(s.Batch.Policy.Logits, positions), s.Values(s.Scores.Logits, positions)
	}
	var ratios, squares []float64
	for _, s := range scored {
		own, other := logits(s)
		for i := range own {
			if squares = append(squares, other[i]*other[i]); own[i] != 0 {
				ratios = append(ratios, other[i]/own[i])
			}
		}
	}
	c.Scale = numeric.Median(ratios)
	for _, s := range scored {
		own, other := logits(s)
		for i := range own {
			own[i] = math.Abs(c.Scale*own[i]-other[i]) / math.Sqrt(numeric.Mean(squares))
		}
		if distance := numeric.Median(own); distance > n.rounding() {
			c.Differing, c.Distance = append(c.Differing, s), max(c.Distance, distance)
		}
	}
	c.Differs = len(c.Differing) > len(scored)/10 && len(c.Differing) >= min(2, len(scored))
	return c
}

// rounding is how far two runs of one network may be apart. On a GPU, fp32's products may be TF32's.
func (n *Network) rounding() float64 {
	switch r := n.objective.run; {
	case n.IsHalf || r.IsHalf():
		return 0.08
	case r.Lead.Device != "cpu":
		return 0.01
	}
	return 1e-3
}

// LogRatios gives the policy's log-probabilities less the network's, at some positions that have both.
func (s Scored) LogRatios(positions []int) (known []int, ratios []float64) {
	known = s.Known(positions, s.Scores.LogProbs, s.Batch.Policy.LogProbs)
	return known, lists.Map(known, func(p int) float64 {
		return float64(s.Batch.Policy.LogProbs[s.Index(p)] - s.Scores.LogProbs[s.Index(p)])
	})
}

// Follows is true if, in most rows, the size of the tokens' weights goes up and down with some values.
func Follows(scored []Scored, values func(s Scored, positions []int) (known []int, values []float64)) bool {
	var tried, followed int
	for _, s := range lists.Filter(scored, func(s Scored) bool { return s.Weight != 0 }) {
		// A token that is clipped keeps only its penalty.
		positions, own := values(s, lists.Filter(s.Measured(), func(p int) bool { return s.Weights([]int{p})[0]/s.Weight > 0.3 }))
		if len(positions) < 4 || numeric.Spread(own) < 1e-4 {
			continue
		}
		sizes := lists.Map(s.Weights(positions), func(w float64) float64 { return math.Log(math.Abs(w)) })
		slope, _ := numeric.Scale(numeric.Centred(own), numeric.Centred(sizes))
		if tried++; slope > 0.2 && numeric.Correlation(own, sizes) > 0.7 {
			followed++
		}
	}
	return followed >= 3 && 2*followed > tried
}

// IsCorrectedFor is true if the loss weighs tokens by the policy's probabilities over this network's.
func (n *Network) IsCorrectedFor() bool { return Follows(n.Fresh(), Scored.LogRatios) }

// Noise is how far apart rounding alone puts its log-probabilities and the policy's, if they are one network.
func (n *Network) Noise() float64 {
	scale := n.Compare(n.Fresh()).Scale
	return n.objective.Rounding + 2*numeric.Mean(lists.FlatMap(n.Fresh(), func(s Scored) []float64 {
		return lists.Map(s.Known(s.Trained, s.Scores.Logits, s.Batch.Policy.Logits), func(p int) float64 {
			return math.Abs(float64(s.Scores.Logits[s.Index(p)])/scale - float64(s.Batch.Policy.Logits[s.Index(p)]))
		})
	}))
}
