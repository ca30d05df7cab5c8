package train

// Footprint is the memory that a job will take, as far as its rehearsal shows.
type Footprint struct {
	// Bytes is for each of Devices.
	Bytes   int64
	Devices int
	// Linked jobs take as much of a card as they can use.
	Linked bool
}

// askForMemory comes between the rehearsal and the first allocation.
func (t *trainer) askForMemory(admit func(Footprint) error) error {
	if admit == nil {
		return nil
	}
	state := t.LiveBytes()
	passing := float64(t.RehearsedBytes() - state)
	// Later micro-batches may be longer than the first, and attention grows with the square.
	if t.plan.TotalSteps() > 0 {
		if batches := t.nextBatches(); len(batches) > 0 {
			longer := max(1, float64(t.Widest())/float64(batches[0].Length))
			passing *= longer * longer
		}
	}
	return admit(Footprint{Bytes: state + int64(passing), Devices: t.Devices, Linked: t.LinksPasses})
}
