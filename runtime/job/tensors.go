package job

import "encoding/json"

// TensorComparison holds one step of two trainers against each other, tensor by tensor.
type TensorComparison struct {
	Step int `json:"step"`
	// Precision is the coarser of the two, whose noise the floors measure.
	Precision string `json:"precision"`
	// Tolerance is the multiple of its floor that a distance may reach.
	Tolerance float64   `json:"tolerance"`
	Outcome   Agreement `json:"outcome"`
	// Fault names the bug under which the built-in trainer gives the other's numbers, if one does.
	Fault string `json:"fault,omitempty"`
	// Tensors are by kind, and then by layer.
	Tensors []TensorDistance `json:"tensors"`
	// InFP32 is the same step of a script, taken again without the noise of half precision, if that showed no difference.
	InFP32 *TensorComparison `json:"in_fp32,omitempty"`
}

// Agreement is the outcome of a TensorComparison.
type Agreement string

// Numbers are TooNoisy to judge where rounding alone could hide a real bug.
const (
	Agree    Agreement = "agree"
	Differ   Agreement = "differ"
	TooNoisy Agreement = "too_noisy"
)

// TensorKind says which of a step's numbers a distance is of.
type TensorKind string

// These are in the order of a step. An Activation is the output of the embedding or of a layer.
const (
	Weight         TensorKind = "weight"
	Activation     TensorKind = "activation"
	LogProbability TensorKind = "log_probability"
	Gradient       TensorKind = "gradient"
	Update         TensorKind = "update"
)

// TensorDistance is how far apart one tensor is in two trainers. Its numbers are finite.
type TensorDistance struct {
	Kind TensorKind `json:"kind"`
	Name string     `json:"name"`
	// Layer is the first number in the name, or nil for a tensor outside the layers.
	Layer *int `json:"layer,omitempty"`
	// Distance is relative to the tensor's size. Floor is the distance that rounding alone makes, and above 0.
	Distance float64 `json:"distance"`
	Floor    float64 `json:"floor"`
	// NormRatio is the candidate's norm over the baseline's.
	NormRatio float64 `json:"norm_ratio"`
}

// Floors is the distance as a multiple of the floor.
func (d TensorDistance) Floors() float64 { return d.Distance / d.Floor }

// GobEncode goes through JSON, since gob itself would turn a pointer to layer 0 into nil.
func (d TensorDistance) GobEncode() ([]byte, error) { return json.Marshal(d) }

// GobDecode is its inverse.
func (d *TensorDistance) GobDecode(text []byte) error { return json.Unmarshal(text, d) }

// Finished is a job that has been run, with the fault that was injected into it, if any.
type Finished struct {
	Job    Job
	Fault  string
	Result *Result
}
