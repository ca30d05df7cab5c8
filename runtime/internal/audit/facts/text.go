package facts

import (
	"math"
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

const (
	// goodResidual is the most of a gradient that may be left over, if its position is trained by cross entropy.
	goodResidual = 0.1
	bothSigns    = "tokens have weights of both signs, as in preference training"
	// NearlyAll is a share of positions that leaves room only for those that were misread.
	NearlyAll = 0.99
	// mostly is the share of positions that decides what a script trains.
	mostly       = 0.9
	TokensAround = 12
)

// Text holds the facts about a run's tokens.
type Text struct {
	record.Vocabulary
	Pieces map[int][]byte
	// Batches holds each micro-batch of the finite steps once, and ByPass holds them by their pass, for every step.
	Batches []*MicroBatch
	ByPass  map[*record.Pass][]*MicroBatch
	// Ahead is how far after its own token a position's target mostly lies. It is -1 if there is no such distance.
	Ahead int
	// Share is that of the supervised positions which bear this out.
	Share float64
	// PadGuessed is set if only the rows' look says which token pads them.
	PadGuessed bool
	// otherLoss is empty for a cross entropy.
	otherLoss string
	// hasSeam is set under context parallelism, where a rank's row is a piece from the start of the whole row and one from its end.
	hasSeam bool
}

type MicroBatch struct {
	*record.Tokens
	Step *Step
	Rank int
	Pass *record.Pass
	Rows []*Row
}

type Row struct {
	Batch        *MicroBatch
	Index        int
	IDs, Targets []int
	// weights are without fp16's loss scale.
	weights []float64
	Padding []bool
	Starts  []int
}

func (r *Run) readText() *Text {
	t := &Text{Vocabulary: r.Lead.Vocabulary, Pieces: map[int][]byte{}, ByPass: map[*record.Pass][]*MicroBatch{}, hasSeam: len(r.Lead.Mesh.Context) > 0}
	if Recorded(record.OfTokens)(r) != "" {
		return t
	}
	var all []*MicroBatch
	for _, s := range r.Steps {
		for rank, own := range s.Ranks {
			for _, pass := range own.Passes {
				if t.ByPass[pass] != nil {
					continue
				}
				for _, tokens := range pass.Tokens {
					t.ByPass[pass] = append(t.ByPass[pass], newMicroBatch(tokens, s, rank, pass))
				}
				if all = append(all, t.ByPass[pass]...); !s.Lead().Skipped && len(r.Finite) > 0 && s.Number <= r.Finite[len(r.Finite)-1].Number {
					t.Batches = append(t.Batches, t.ByPass[pass]...)
				}
			}
		}
	}
	for _, p := range r.Processes() {
		for id, piece := range p.Pieces {
			t.Pieces[id] = piece
		}
	}
	t.findPadding(RowsOf(all))
	t.findAhead()
	t.otherLoss = t.judgeFit()
	return t
}

func newMicroBatch(tokens *record.Tokens, s *Step, rank int, pass *record.Pass) *MicroBatch {
	b := &MicroBatch{Tokens: tokens, Step: s, Rank: rank, Pass: pass}
	for start := 0; start < len(tokens.IDs); start += tokens.Length {
		end := start + tokens.Length
		r := &Row{Batch: b, Index: len(b.Rows), IDs: tokens.IDs[start:end], Targets: tokens.Targets[start:end], Padding: make([]bool, tokens.Length)}
		for _, weight := range tokens.Weights[start:end] {
			r.weights = append(r.weights, float64(weight)/pass.LossScale.Or(1))
		}
		b.Rows = append(b.Rows, r)
	}
	for _, position := range tokens.Padding {
		b.Rows[position/tokens.Length].Padding[position%tokens.Length] = true
	}
	for _, position := range tokens.Starts {
		r := b.Rows[position/tokens.Length]
		r.Starts = append(r.Starts, position%tokens.Length)
	}
	return b
}

func RowsOf(batches []*MicroBatch) []*Row {
	return lists.FlatMap(batches, func(b *MicroBatch) []*Row { return b.Rows })
}

// Trains reports whether a position has a target.
func (r *Row) Trains(position int) bool {
	return position >= 0 && r.Targets[position] != record.NoTarget
}

// IsTarget reports whether the position before is trained to predict this one's token.
func (r *Row) IsTarget(position int) bool {
	return r.Trains(position-1) && r.Targets[position-1] == r.IDs[position]
}

// Supervised counts the positions that have a target.
func (r *Row) Supervised() int {
	return lists.Count(r.Targets, func(target int) bool { return target != record.NoTarget })
}

func SupervisedIn(rows []*Row) (n int) {
	for _, r := range rows {
		n += r.Supervised()
	}
	return n
}

// MeasuredWeights leaves out the positions that are not trained, or whose weight does not show.
func MeasuredWeights(rows ...*Row) (weights []float64) {
	for _, r := range rows {
		for position, weight := range r.weights {
			if r.Trains(position) && !math.IsNaN(weight) {
				weights = append(weights, weight)
			}
		}
	}
	return weights
}

func (t *Text) findAhead() {
	t.Ahead = -1
	// The next token comes first, since it equals the others in a run of padding.
	for _, ahead := range []int{1, 0, 2} {
		var hits, tries float64
		for _, r := range RowsOf(t.Batches) {
			for position := range max(0, len(r.IDs)-ahead) {
				switch {
				case !r.Trains(position) || r.Padding[position] || t.hasSeam && position < len(r.IDs)/2 && len(r.IDs)/2 <= position+ahead:
				case r.Batch.Residuals[r.Index*r.Batch.Length+position] > 0.7:
					tries++ // the gradient is nothing like that of a target
				case r.Targets[position] == r.IDs[position+ahead]:
					hits, tries = hits+1, tries+1
				case !r.Padding[position+ahead] && !slices.ContainsFunc(r.Starts, func(start int) bool { return position < start && start <= position+ahead }):
					tries++ // a sample's last target may lie beyond its ids
				}
			}
		}
		if share := hits / tries; share >= mostly && share > t.Share {
			t.Ahead, t.Share = ahead, share
		}
	}
}

// FitsTargets is false where the gradient shows no targets, as under distillation or a loss on embeddings.
func (t *Text) FitsTargets() bool { return t.otherLoss == "" || t.otherLoss == bothSigns }

// judgeFit says how the loss differs from a cross entropy, or is "".
func (t *Text) judgeFit() string {
	var fitted, negative float64
	for _, b := range t.Batches {
		for i, target := range b.Targets {
			if target != record.NoTarget && b.Residuals[i] < goodResidual {
				if fitted++; b.Weights[i] < 0 {
					negative++
				}
			}
		}
	}
	switch rows := RowsOf(t.Batches); {
	case fitted < mostly*float64(SupervisedIn(rows)):
		return "the loss is no plain cross entropy"
	case negative > 0.01*fitted:
		return bothSigns
	}
	return ""
}

// Weight is 0 for a position that is not trained, or that lies before the row.
func (r *Row) Weight(position int) float64 {
	if !r.Trains(position) {
		return 0
	}
	return r.weights[position]
}
