package loss

import (
	"math"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/numeric"
)

// share is a part of a step's rows, with the weight that its tokens have.
type share struct {
	rows   []*facts.Row
	weight float64
	tokens int
}

func newShare(rows ...*facts.Row) share {
	return share{rows, numeric.Median(facts.MeasuredWeights(rows...)), facts.SupervisedIn(rows)}
}

func (s share) total() float64 { return s.weight * float64(s.tokens) }

// shares has one for each micro-batch of a step whose tokens' weights show.
func shares(t *facts.Text, ranks []*facts.RankStep) (shares []share) {
	for _, own := range ranks {
		for _, pass := range own.Passes {
			for _, b := range t.ByPass[pass] {
				if s := newShare(b.Rows...); !math.IsNaN(s.weight) {
					shares = append(shares, s)
				}
			}
		}
	}
	return shares
}

// smoothingSpread is how far label smoothing or a z-loss makes equal weights look apart.
const smoothingSpread = 0.05

// weightTolerance is well above the spread of a right run's weights.
func weightTolerance(r *facts.Run) float64 {
	if r.IsHalf() {
		return 0.03
	}
	return 0.002
}
