package record

// Outputs are what a run's record needs beyond an audit. They are recorded only on request.
type Outputs struct {
	// Inputs samples the real numbers that the model is called with, for each backward pass.
	Inputs []Floats `json:"inputs"`
	// Layers samples the output of each module before the first pass, in the order in which they return.
	Layers []LayerOutput `json:"layers"`
	// Packages has the version of each that the script has imported.
	Packages map[string]string `json:"packages"`
	// Generators has, for each device on which the script drew random numbers, a digest of what a fixed seed gives there.
	Generators map[string]int64 `json:"generators"`
	// SeededByUs is set if the script left PyTorch's seed as trainspec had set it.
	SeededByUs bool `json:"seeded_by_us"`
	// UsesTF32 is set if a GPU rounds the fp32 products or convolutions of the model.
	UsesTF32 bool `json:"uses_tf32"`
}

// LayerOutput is one module's.
type LayerOutput struct {
	Name   string `json:"name"`
	Values Floats `json:"values"`
}
