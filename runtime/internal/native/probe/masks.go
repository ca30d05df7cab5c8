package probe

import (
	"slices"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/dataset/data"
	"github.com/trainspec/trainspec/runtime/internal/native/batch"
	"github.com/trainspec/trainspec/runtime/job"
)

// causality replaces the ends of samples, from several cuts on, and watches the predictions before each cut.
func (s Subject) causality() job.ProbeResult {
	const cuts = 8
	rows := s.rows()
	before := lossesOf(s.Engine, editSamples(rows, unedited))
	lengths := map[int]int{}
	for _, sample := range slices.Concat(rows...) {
		lengths[sample.Index] = len(sample.IDs)
	}
	mattered := false
	for part := 1; part <= cuts; part++ {
		cut := func(length int) int { return max(1, (length-1)*part/cuts) }
		after := lossesOf(s.Engine, editSamples(rows, func(_ int, ids []int32) { s.scramble(ids[cut(len(ids)):]) }))
		at, gap := before.widestGap(after, func(site batch.Site) bool { return site.Position < cut(lengths[site.Sample]) })
		if !(gap <= untouched) {
			return failed("changing the tokens of sample %d from position %d on moved the loss at position %d from %.6g to %.6g",
				at.Sample, cut(lengths[at.Sample]), at.Position, before[at], after[at])
		}
		_, anywhere := before.widestGap(after, everySite)
		mattered = mattered || anywhere > untouched
	}
	if !mattered {
		return failed("no change of tokens moved any loss, so these rows cannot show causality")
	}
	return passed("no prediction of %d samples depends on a later token, at %d cuts each", len(lengths), cuts)
}

// isolation replaces every other sample of each pack and watches the rest. Then it takes the samples alone.
func (s Subject) isolation() job.ProbeResult {
	packsIn := func(rows []data.Row) []data.Row {
		return s.FirstOf(lists.Filter(rows, func(row data.Row) bool { return len(row) > 1 }))
	}
	// Each dataset numbers its own samples, so the two cannot share a batch.
	packs := packsIn(s.Plan.Train)
	if len(packs) == 0 {
		packs = packsIn(s.Plan.Eval)
	}
	if len(packs) == 0 {
		return failed("no pack holds two samples, so there is nothing to keep apart; raise sequence_len")
	}
	packs = editSamples(packs, unedited)
	var singles []data.Row
	numberInPack := map[int]int{}
	for _, pack := range packs {
		for i, sample := range pack {
			singles, numberInPack[sample.Index] = append(singles, data.Row{sample}), i
		}
	}

	before := lossesOf(s.Engine, packs)
	for parity := range 2 {
		after := lossesOf(s.Engine, editSamples(packs, func(number int, ids []int32) {
			if number%2 == parity {
				s.scramble(ids)
			}
		}))
		if at, gap := before.widestGap(after, func(site batch.Site) bool { return numberInPack[site.Sample]%2 != parity }); !(gap <= untouched) {
			return failed("changing its neighbours moved the loss of sample %d at position %d from %.6g to %.6g", at.Sample, at.Position, before[at], after[at])
		}
	}
	packed, alone := lossesOf(s.InFP32(), packs), lossesOf(s.InFP32(), singles)
	if at, gap := alone.widestGap(packed, everySite); !(gap <= rounding) {
		return failed("sample %d has the loss %.6g at position %d in its pack, but %.6g alone: its positions do not restart", at.Sample, packed[at], at.Position, alone[at])
	}
	return passed("%d packed samples neither see their neighbours nor differ from themselves alone", len(singles))
}
