package batch

import (
	"math/bits"
	"slices"

	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/native/attention"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
	"github.com/trainspec/trainspec/runtime/job"
)

// Geometry decides the shapes of a job's programs. Padding never changes a result, and each
// new shape costs a compile, so rows are padded further than the settings demand.
type Geometry struct {
	Ring      attention.Ring
	dataRanks int
	rows      int // of a micro-batch, on each rank
	// rowsPerItem is 2 where each of the plan's rows is a pair, whose samples get a row each.
	rowsPerItem int

	shortest, longest int // bounds on the padded length
	widest            int // the padded length of the longest row
	multiple          int // of which that length is one
	lossChunk         int // the most positions of a rank whose logits exist at once
	usualChunk        int // what that is before it is fitted to the data

	// BusyMembers is how many ranks of a ring even the longest row reaches.
	BusyMembers int

	segmentsPerSpan map[int]int // for each span that packs may take: see attention.Fused

	// These are set where the passes, or the updates, are so little work that optimising them would cost more than it saved.
	QuickPasses, QuickUpdates bool
}

// Floating-point operations, by a rough count, that mark a job as small.
const (
	quickWork        = 2e10
	oneShapeCPUWork  = 2e11
	oneShapeCUDAWork = 2e15
)

// quickUpdates is in weights × steps.
const quickUpdates = 2e7

// Logits held at once, as a rule.
const cpuLogits, cudaLogits = 1 << 25, 1 << 28

// Plan settles the geometry of a job on a kind of device.
func Plan(j *job.Job, m *model.Model, plan *data.Plan, kind string) Geometry {
	layout := j.Layout()
	g := Geometry{Ring: attention.Ring{Function: layout.Ring, Size: layout.Sequence}, dataRanks: layout.Data, rowsPerItem: 1}
	if j.DPO != nil {
		g.rowsPerItem = 2
	}
	g.rows = g.rowsPerItem * j.MicroBatchSize
	alignment, logits, oneShapeWork := 16, cpuLogits, oneShapeCPUWork
	if kind == device.CUDA {
		alignment, logits, oneShapeWork = 64, cudaLogits, oneShapeCUDAWork
	}
	if g.Ring.Size > 1 {
		alignment = g.Ring.Chunks() // more padding would leave the last ranks nothing to exchange
	}
	g.multiple = leastCommonMultiple(alignment, max(1, j.PadToMultipleOf))
	g.usualChunk = max(64, 1<<bits.Len(uint(logits/m.Vocabulary))/2)
	g.lossChunk = g.usualChunk

	rows := g.unpair(slices.Concat(plan.Train, plan.Eval))
	longestRow := longestOf(rows)
	parameters, trainable := m.CountParameters()
	perToken := 6*float64(parameters) + 12*float64(len(m.Layers)*m.Hidden)*float64(longestRow)
	work := perToken * float64(longestRow) * (float64(plan.TotalSteps())*float64(g.rowsPerItem*j.RowsPerStep()) + float64(len(plan.Eval))/3)
	g.QuickPasses, g.QuickUpdates = work < quickWork, float64(trainable)*float64(plan.TotalSteps()) < quickUpdates
	g.longest = j.SequenceLen
	manyShapes := work >= oneShapeWork
	switch {
	case j.PadToSequenceLen || j.SamplePacking:
		g.shortest = j.SequenceLen
	case !manyShapes:
		g.shortest = longestRow
	}
	if g.Ring.Size > 1 {
		g.longest = max(g.shortest, longestRow)
	}
	g.widest = g.length(rows)
	g.BusyMembers = min(g.Ring.Size, 1+(longestRow-1)/(g.widest/g.Ring.Chunks()))
	if j.SamplePacking {
		g.planSegments(rows, manyShapes)
	}
	if manyShapes {
		g.fitLossChunk(plan.Train, 1)
	}
	return g
}

// RowsAtOnce is how many of the plan's rows a micro-batch holds, over all ranks.
func (g Geometry) RowsAtOnce() int { return g.rows / g.rowsPerItem * g.dataRanks }

func (g Geometry) unpair(items []data.Row) (rows []data.Row) {
	if g.rowsPerItem == 1 {
		return items
	}
	for _, pair := range items {
		rows = append(rows, pair[:1], pair[1:])
	}
	return rows
}

// Widest is the longest that a micro-batch's rows can be, padded.
func (g Geometry) Widest() int { return g.widest }

// MostTokens bounds the positions of a micro-batch, over all ranks.
func (g Geometry) MostTokens() int64 { return int64(g.rows*g.dataRanks) * int64(g.widest) }

// length is what a micro-batch of these rows is padded to: 2ⁿ or 1.5 × 2ⁿ, within the bounds.
func (g Geometry) length(rows []data.Row) int {
	needed := max(g.shortest, longestOf(rows))
	return roundUp(min(roundUp(needed, max(1, 1<<bits.Len(uint(needed))/4)), g.longest), g.multiple)
}

func longestOf(rows []data.Row) (longest int) {
	for _, row := range rows {
		longest = max(longest, CountTokens(row))
	}
	return longest
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

func leastCommonMultiple(a, b int) int {
	multiple := a
	for multiple%b != 0 {
		multiple += a
	}
	return multiple
}
