package record

// Randomness is that of a backward pass.
type Randomness struct {
	// States has a digest of each global generator's: "python", "numpy", "torch" and "cuda".
	States map[string]int64 `json:"states"`
	// Drawn lists those that were drawn from since the model was called, as by dropout.
	Drawn []string `json:"drawn"`
	// Dataset describes the one whose batch came last, if workers loaded that by its indices.
	Dataset string `json:"dataset"`
}

// Worker is the first batch of one of a loader's workers.
type Worker struct {
	// Parent is the id of the process that it loads for.
	Parent  int    `json:"parent"`
	Dataset string `json:"dataset"`
	Number  int    `json:"number"`
	// States has a digest of where the batch left each generator that it drew from.
	States map[string]int64 `json:"states"`
}
