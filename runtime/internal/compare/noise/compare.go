package noise

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/trainspec/trainspec/runtime/internal/compare/sketch"
	"github.com/trainspec/trainspec/runtime/internal/formats/tensor"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	// lowestFloor allows for kernels that sum in another order, or take their sines from another library.
	lowestFloor = 0x1p-17
	// softmaxLoss is what each term may cost a softmax's total. PyTorch's CPU kernel keeps eight running sums in fp32,
	// which drop the small terms. Every twin drops the same, so none shows it.
	softmaxLoss = 0x1p-24 / 8
	// A tensor below this share of the median one's norm may be rounding and nothing else, as a key's bias's gradient is.
	negligible = 1e-2
	// farthest stands for the distance to a tensor that is not finite.
	farthest = 1e9
)

var kinds = []job.TensorKind{job.Weight, job.Activation, job.LogProbability, job.Gradient, job.Update}

// Floors holds, for each tensor, the distance that rounding alone makes.
type Floors map[sketch.Key]float64

// Measure takes the floors from twins of a step, which differ from it only by rounding.
// One twin may be lucky in a tensor, so no floor is below the median of its kind.
func Measure(step sketch.Step, vocabulary int, twins ...sketch.Step) (Floors, error) {
	floors := Floors{}
	for _, twin := range twins {
		found, err := distances(step, twin)
		if err != nil {
			return nil, err
		}
		for _, d := range found {
			key := sketch.Key{Kind: d.Kind, Name: d.Name}
			floors[key] = max(floors[key], d.Distance, lowestFloor)
		}
	}
	usual := medians(floors)
	for key, floor := range floors {
		floors[key] = max(floor, usual[key.Kind])
		if key.Kind == job.Gradient || key.Kind == job.LogProbability {
			floors[key] = max(floors[key], float64(vocabulary)*softmaxLoss)
		}
		if gradient := (sketch.Key{Kind: job.Gradient, Name: key.Name}); key.Kind == job.Update && isRounding(gradient, step, twins) {
			floors[key] = max(floor, 1)
		}
	}
	return floors, nil
}

// isRounding holds for a gradient that should be zero, as that of a key's bias. Adam blows it up to a whole step.
func isRounding(gradient sketch.Key, step sketch.Step, twins []sketch.Step) bool {
	return slices.ContainsFunc(twins, func(twin sketch.Step) bool {
		return tensor.Distance(step[gradient], twin[gradient]) > tensor.Norm(step[gradient])/2
	})
}

// Compare judges a candidate. It fails unless the steps have the tensors that the floors are of.
func (f Floors) Compare(baseline, candidate sketch.Step, arithmetic sketch.Arithmetic) (*job.TensorComparison, error) {
	found, err := distances(baseline, candidate)
	if err != nil {
		return nil, err
	}
	for i, d := range found {
		if found[i].Floor = f[sketch.Key{Kind: d.Kind, Name: d.Name}]; found[i].Floor == 0 {
			return nil, fmt.Errorf("the noise of %s was not measured", d.Name)
		}
	}
	return &job.TensorComparison{Precision: arithmetic.Precision, Tolerance: tolerance, Outcome: outcome(found, arithmetic), Tensors: found}, nil
}

// Reproduces reports whether a step that was taken under a fault gives the numbers of the one that it is to explain.
func (f Floors) Reproduces(mutant, explained sketch.Step) bool {
	comparison, err := f.Compare(mutant, explained, sketch.Arithmetic{})
	return err == nil && comparison.Outcome == job.Agree
}

func distances(baseline, candidate sketch.Step) (found []job.TensorDistance, err error) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(baseline)), maps.Keys(candidate))
	slices.SortFunc(keys, inOrder)
	norms := map[sketch.Key]float64{}
	for key, values := range baseline {
		norms[key] = tensor.Norm(values)
	}
	usual := medians(norms)
	for _, key := range slices.Compact(keys) {
		a, b := baseline[key], candidate[key]
		if len(a) != len(b) {
			return nil, fmt.Errorf("the runs do not train the same tensors: %s is missing from one, or has another shape", key.Name)
		}
		size, gap := cmp.Or(max(norms[key], negligible*usual[key.Kind]), tensor.Norm(b), 1), tensor.Distance(a, b)
		if key.Kind == job.Update {
			size, gap = max(size, tensor.Norm(b)), usualGap(a, b, baseline[sketch.Key{Kind: job.Weight, Name: key.Name}])
		}
		found = append(found, job.TensorDistance{
			Kind: key.Kind, Name: key.Name, Layer: LayerOf(key.Name),
			Distance: finite(gap / size), NormRatio: finite(cmp.Or(tensor.Norm(b), size) / cmp.Or(norms[key], size)),
		})
		if tensor.Norm(b) == 0 && norms[key] > 0 {
			found[len(found)-1].NormRatio = 0
		}
	}
	return found, nil
}

// usualGap is the distance between two updates if every element were as far off as the median one.
// Adam makes a whole step of a gradient's sign, so a few flips would drown a wrong decay.
func usualGap(a, b, weights []float32) float64 {
	var gaps []float64
	for i := range a {
		if a[i] == 0 && b[i] == 0 {
			continue
		}
		gap := math.Abs(float64(a[i] - b[i]))
		if math.IsNaN(gap) {
			return gap
		}
		if i < len(weights) { // storing the new weight rounds it, once for the decay and once for the step
			gap = max(0, gap-2*Rounding("fp32")*math.Abs(float64(weights[i])))
		}
		gaps = append(gaps, gap)
	}
	return median(gaps) * math.Sqrt(float64(len(gaps)))
}

func finite(x float64) float64 {
	if x < farthest {
		return x
	}
	return farthest
}

func medians(values map[sketch.Key]float64) map[job.TensorKind]float64 {
	byKind, found := map[job.TensorKind][]float64{}, map[job.TensorKind]float64{}
	for key, value := range values {
		byKind[key.Kind] = append(byKind[key.Kind], value)
	}
	for kind, values := range byKind {
		found[kind] = median(values)
	}
	return found
}

// median is 0 for no values.
func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

var layerNumber = regexp.MustCompile(`(?:^|[. ])(\d{1,6})(?:\.|$)`)

// LayerOf is the number in a tensor's name, or nil for one outside the layers.
func LayerOf(name string) *int {
	match := layerNumber.FindStringSubmatch(name)
	if match == nil {
		return nil
	}
	number, _ := strconv.Atoi(match[1]) // it has only digits
	return &number
}

func inOrder(a, b sketch.Key) int {
	layer := func(key sketch.Key) int { return *cmp.Or(LayerOf(key.Name), new(-1)) }
	return cmp.Or(slices.Index(kinds, a.Kind)-slices.Index(kinds, b.Kind), layer(a)-layer(b), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}
