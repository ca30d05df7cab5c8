package objective

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/internal/native/engine"
	"github.com/trainspec/trainspec/runtime/internal/native/fault"
	"github.com/trainspec/trainspec/runtime/job"
)

// DPO is the mean over pairs of direct preference optimisation's loss. A batch has each chosen answer before its rejected one.
type DPO struct {
	job.DPO
	hooks *fault.Hooks
	// reference holds each answer's log-probability under the reference policy, by where its tokens are kept.
	reference map[*int32]float64
}

// NewDPO must be told the reference's log-probabilities, by ScoreReference, before it is used.
func NewDPO(settings job.DPO, hooks *fault.Hooks) *DPO {
	return &DPO{settings, hooks, map[*int32]float64{}}
}

// ScoreReference takes the model that e holds now as the reference, for pairs that it has not yet been for.
// Training then needs no second model.
func (d *DPO) ScoreReference(e *engine.Engine, pairs []data.Row) {
	pairs = slices.DeleteFunc(slices.Clone(pairs), func(pair data.Row) bool {
		_, known := d.reference[&pair[0].IDs[0]]
		return known
	})
	for _, b := range e.Batches(pairs, 0) {
		for _, a := range answersOf(b, e.Score(b)) {
			d.reference[&a.IDs[0]] = a.logProb
		}
	}
}

type answer struct {
	data.Sample
	logProb, tokens float64
}

func answersOf(b *batch.Batch, logProbs engine.LogProbs) []answer {
	answers, places := make([]answer, len(b.Rows)), map[int]int{}
	for i, row := range b.Rows {
		answers[i].Sample, places[row[0].Index] = row[0], i
	}
	for rank, targets := range b.Targets {
		for i, target := range targets {
			a := &answers[places[target.Site.Sample]]
			a.logProb, a.tokens = a.logProb+float64(logProbs[rank][i]), a.tokens+1
		}
	}
	return answers
}

// gain is by how much the model likes an answer better than the reference does.
func (d *DPO) gain(a answer) float64 {
	return a.logProb - d.hooks.ReferenceLogProb(d.reference[&a.IDs[0]], a.logProb)
}

// loss also gives its slopes in the two answers' log-probabilities.
func (d *DPO) loss(chosen, rejected answer) (loss, byChosen, byRejected float64) {
	if d.Loss == "ipo" {
		chosenTokens, rejectedTokens := max(1, chosen.tokens), max(1, rejected.tokens)
		miss := d.gain(chosen)/chosenTokens - d.gain(rejected)/rejectedTokens - 1/(2*d.Beta)
		return miss * miss, 2 * miss / chosenTokens, -2 * miss / rejectedTokens
	}
	margin := d.Beta * (d.gain(chosen) - d.gain(rejected))
	slope := d.Beta * (1/(1+math.Exp(-margin)) - (1 - d.LabelSmoothing))
	return (1-d.LabelSmoothing)*softplus(-margin) + d.LabelSmoothing*softplus(margin), slope, -slope
}

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

// Units counts the pairs.
func (*DPO) Units(b *batch.Batch) int { return len(b.Rows) / 2 }

// rounding is how far apart, relatively, a card may put two log-probabilities that are equal, as all are at the first step.
const rounding = 0x1p-22

// Sums has the rewards too: an answer's is beta times its gain.
func (d *DPO) Sums(b *batch.Batch, logProbs engine.LogProbs) Results {
	sums := Results{}
	for pair := range slices.Chunk(answersOf(b, logProbs), 2) {
		loss, _, _ := d.loss(pair[0], pair[1])
		chosen, rejected := d.Beta*d.gain(pair[0]), d.Beta*d.gain(pair[1])
		sums.add(1, Results{Loss: loss, job.ChosenReward: chosen, job.RejectedReward: rejected, job.RewardMargin: chosen - rejected, job.RewardAccuracy: 0})
		if chosen-rejected > d.Beta*rounding*math.Abs(pair[0].logProb+pair[1].logProb) {
			sums[job.RewardAccuracy]++
		}
	}
	return sums
}

// Slopes are equal for the tokens of one answer.
func (d *DPO) Slopes(b *batch.Batch, logProbs func() engine.LogProbs) func(batch.Target) float64 {
	slopes := map[int]float64{}
	for pair := range slices.Chunk(answersOf(b, logProbs()), 2) {
		_, slopes[pair[0].Index], slopes[pair[1].Index] = d.loss(pair[0], pair[1])
	}
	return func(target batch.Target) float64 { return -slopes[target.Site.Sample] }
}

// Needs has no dropout, as in TRL: the model would differ from the reference by chance.
func (*DPO) Needs() Needs { return Needs{LogProbs: true} }
