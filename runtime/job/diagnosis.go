package job

// ProbeResult is what a probe found.
type ProbeResult struct {
	Passed bool
	// Unanswered is set if there was nothing to examine. Finding then says why.
	Unanswered bool
	// Finding says what was measured, or where it went wrong.
	Finding string
}

// Difference says where two runs part at one step.
type Difference struct {
	// Batches says how the step's samples differ, and is empty if they are the same.
	Batches string
	// Tensors lists those whose gradients differ most, worst first. It is empty if none does.
	Tensors []TensorDifference
	// Weights does the same for the weights that the step starts from, between two observed runs.
	Weights []TensorDifference
	// Unrestored has a sentence for each thing that a resumed candidate does not have as the baseline had it.
	Unrestored []string
}

// TensorDifference compares one weight's gradient in two runs.
type TensorDifference struct {
	Name string
	// Relative is the distance between the gradients, over the baseline's norm.
	Relative float64
	// NormRatio is the candidate's norm over the baseline's.
	NormRatio float64
}

// Fault is a known training bug that can be injected, to see whether tests catch it.
type Fault struct {
	Number      int
	Name        string // a stable identifier
	Description string
	// Needs says what a run must have for it to act, and InScripts whether that may be an observed one.
	Needs     string
	InScripts bool
	// Snippet is HCL for a test block that would catch it.
	Snippet string
}
