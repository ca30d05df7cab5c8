package audit

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

const (
	// goodResidual is the most of a gradient that may be left over, if its position is trained by cross entropy.
	goodResidual = 0.1
	// mostly is the share of positions that decides what a script trains.
	mostly       = 0.9
	tokensAround = 12
)

// text holds the facts about a run's tokens.
type text struct {
	record.Vocabulary
	pieces map[int][]byte
	// batches holds each micro-batch of the sound steps once, and of holds them by their pass, for every step.
	batches []*microBatch
	of      map[*record.Pass][]*microBatch
	// ahead is how far after its own token a position's target mostly lies. It is -1 if there is no such distance.
	ahead int
	// share is that of the supervised positions which bear this out.
	share float64
	// padGuessed is set if only the rows' look says which token pads them.
	padGuessed bool
}

type microBatch struct {
	*record.Tokens
	step *step
	rank int
	pass *record.Pass
	rows []*row
}

type row struct {
	batch        *microBatch
	index        int
	ids, targets []int
	// weights are without fp16's loss scale.
	weights []float64
	padding []bool
	starts  []int
}

func readText(r *Run) text {
	t := text{Vocabulary: r.lead.Vocabulary, pieces: map[int][]byte{}, of: map[*record.Pass][]*microBatch{}}
	var all []*microBatch
	for _, s := range r.steps {
		for rank, own := range s.ranks {
			for _, pass := range own.passes {
				if t.of[pass] != nil {
					continue
				}
				for _, tokens := range pass.Tokens {
					t.of[pass] = append(t.of[pass], newMicroBatch(tokens, s, rank, pass))
				}
				if all = append(all, t.of[pass]...); !s.lead().Skipped && len(r.sound) > 0 && s.number <= r.sound[len(r.sound)-1].number {
					t.batches = append(t.batches, t.of[pass]...)
				}
			}
		}
	}
	for _, p := range slices.Concat(r.launches...) {
		for id, piece := range p.Pieces {
			t.pieces[id] = piece
		}
	}
	t.findPadding(rowsOf(all))
	t.findAhead()
	return t
}

func newMicroBatch(tokens *record.Tokens, s *step, rank int, pass *record.Pass) *microBatch {
	b := &microBatch{Tokens: tokens, step: s, rank: rank, pass: pass}
	for start := 0; start < len(tokens.IDs); start += tokens.Length {
		end := start + tokens.Length
		r := &row{batch: b, index: len(b.rows), ids: tokens.IDs[start:end], targets: tokens.Targets[start:end], padding: make([]bool, tokens.Length)}
		for _, weight := range tokens.Weights[start:end] {
			r.weights = append(r.weights, float64(weight)/pass.LossScale.Or(1))
		}
		b.rows = append(b.rows, r)
	}
	for _, position := range tokens.Padding {
		b.rows[position/tokens.Length].padding[position%tokens.Length] = true
	}
	for _, position := range tokens.Starts {
		r := b.rows[position/tokens.Length]
		r.starts = append(r.starts, position%tokens.Length)
	}
	return b
}

func rowsOf(batches []*microBatch) (rows []*row) {
	for _, b := range batches {
		rows = append(rows, b.rows...)
	}
	return rows
}

// trains reports whether a position has a target.
func (r *row) trains(position int) bool {
	return position >= 0 && r.targets[position] != record.NoTarget
}

// isTarget reports whether the position before is trained to predict this one's token.
func (r *row) isTarget(position int) bool {
	return r.trains(position-1) && r.targets[position-1] == r.ids[position]
}

func (r *row) supervised() (n int) {
	for position := range r.ids {
		if r.trains(position) {
			n++
		}
	}
	return n
}

func supervisedIn(rows []*row) (n int) {
	for _, r := range rows {
		n += r.supervised()
	}
	return n
}

// measuredWeights leaves out the positions that are not trained, or whose weight does not show.
func measuredWeights(rows ...*row) (weights []float64) {
	for _, r := range rows {
		for position, weight := range r.weights {
			if r.trains(position) && !math.IsNaN(weight) {
				weights = append(weights, weight)
			}
		}
	}
	return weights
}

func (t *text) findAhead() {
	t.ahead = -1
	// The next token comes first, since it equals the others in a run of padding.
	for _, ahead := range []int{1, 0, 2} {
		var hits, tries float64
		for _, r := range rowsOf(t.batches) {
			for position := range max(0, len(r.ids)-ahead) {
				switch {
				case !r.trains(position) || r.padding[position]:
				case r.targets[position] == r.ids[position+ahead]:
					hits, tries = hits+1, tries+1
				case !r.padding[position+ahead] && !slices.ContainsFunc(r.starts, func(start int) bool { return position < start && start <= position+ahead }):
					tries++ // a sample's last target may lie beyond its ids
				}
			}
		}
		if share := hits / tries; share >= mostly && share > t.share {
			t.ahead, t.share = ahead, share
		}
	}
}

// whyNoTargets says why the rules on targets do not apply, or is "".
func (t *text) whyNoTargets() string {
	switch {
	case len(t.batches) == 0:
		return "no model was seen to predict tokens"
	case supervisedIn(rowsOf(t.batches)) == 0:
		return "no token is supervised"
	case t.ahead < 0:
		return "this is not next-token training"
	}
	return ""
}

// whyNotNextToken is also a reason where the targets are wrong.
func (t *text) whyNotNextToken() string {
	if reason := t.whyNoTargets(); reason != "" || t.ahead == 1 {
		return reason
	}
	return "the targets are not the next tokens"
}

// whyNoWeights says why the tokens' weights cannot be judged, or is "".
func (t *text) whyNoWeights() string {
	var fitted, negative float64
	for _, b := range t.batches {
		for i, target := range b.Targets {
			if target != record.NoTarget && b.Residuals[i] < goodResidual {
				if fitted++; b.Weights[i] < 0 {
					negative++
				}
			}
		}
	}
	var reason string
	switch rows := rowsOf(t.batches); {
	case fitted < mostly*float64(supervisedIn(rows)):
		reason = "the loss is no plain cross entropy"
	case negative > 0.01*fitted:
		reason = "tokens have weights of both signs, as in preference training"
	case len(measuredWeights(rows...)) == 0:
		reason = "the model is too sure of every token for its weight to show"
	}
	return cmp.Or(t.whyNoTargets(), reason)
}

// decode spells out the ids that have no text.
func (t *text) decode(ids []int) string {
	var decoded strings.Builder
	for _, id := range ids {
		if piece, ok := t.pieces[id]; ok {
			decoded.Write(piece)
		} else {
			fmt.Fprintf(&decoded, "[%d]", id)
		}
	}
	return strings.ToValidUTF8(decoded.String(), "\uFFFD")
}

func (t *text) quote(ids ...int) string { return strconv.Quote(t.decode(ids)) }

// excerpt shows the ids around a position, with a mark before that one.
func (t *text) excerpt(ids []int, position int) string {
	start, end := max(0, position-tokensAround), min(len(ids), position+tokensAround/2)
	excerpt := t.quote(ids[start:position]...) + " ▸ " + t.quote(ids[position:end]...)
	if start > 0 {
		excerpt = "…" + excerpt
	}
	if end < len(ids) {
		excerpt += "…"
	}
	return excerpt
}

// show names a row and gives its excerpt.
func (t *text) show(r *row, position int) string {
	return fmt.Sprintf("At %s, row %d: %s", r.batch.step.when(r.batch.rank), r.index+1, t.excerpt(r.ids, position))
}
