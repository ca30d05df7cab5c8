package engine

import (
	"slices"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/internal/lists"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
	"github.com/trainspec/trainspec/runtime/internal/native/optim"
	"github.com/trainspec/trainspec/runtime/internal/native/xla/device"
)

// bucketLimits are the most elements of a tensor that is bucketed. Past them, copying it out of a
// bucket costs more than the buffers and kernels that it would have of its own.
var bucketLimits = map[string]int{device.CPU: 1 << 16, device.CUDA: 1 << 20}

// bucket is parameters that are updated as one tensor. Their values lie end to end in one
// flat array, and so do their gradients and each slot. One that is alone keeps its shape.
type bucket struct {
	members []*parameter // those that decay come first
	rule    optim.Rule

	value, gradient *stateArray
	slots           []*stateArray

	// writer, if set, is the stage that comes to the gradient first, and only once in a step. It
	// overwrites what it finds, which spares reading the gradient there and zeroing it in the update.
	writer *model.Stage
}

// zeroed lists what starts as zeros: the gradient and the slots.
func (b *bucket) zeroed() []*stateArray { return append([]*stateArray{b.gradient}, b.slots...) }

// decaying counts the leading elements that weight decay applies to.
func (b *bucket) decaying() (elements int) {
	for _, p := range b.members {
		if p.Decays {
			elements += p.Shape.Size()
		}
	}
	return elements
}

// fillBuckets joins the parameters that may be bucketed, where they are stored and updated alike.
func fillBuckets(parameters []*parameter, optimizer string, may func(*parameter) bool) (buckets []*bucket, err error) {
	for _, p := range parameters {
		rule, err := optim.RuleFor(optimizer, p.Shape, p.Embedding)
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(buckets, func(b *bucket) bool {
			first := b.members[0]
			return may(p) && may(first) && rule.Elementwise() && rule == b.rule && p.Shape.DType == first.Shape.DType
		})
		if at < 0 {
			at, buckets = len(buckets), append(buckets, &bucket{rule: rule})
		}
		buckets[at].add(p)
	}
	return buckets, nil
}

func (b *bucket) add(p *parameter) {
	at := slices.IndexFunc(b.members, func(member *parameter) bool { return p.Decays && !member.Decays })
	if at < 0 {
		at = len(b.members)
	}
	b.members = slices.Insert(b.members, at, p)
}

// declare reserves the arrays, and tells each member where it lies in them.
func (b *bucket) declare(s *device.Session, zeroStage int) {
	shape := b.members[0].Shape
	if len(b.members) > 1 {
		size := 0
		for _, p := range b.members {
			size += p.Shape.Size()
		}
		shape = shapes.Make(shape.DType, size)
	}
	b.value = declareState(s, shape, zeroStage >= shardsWeights)
	b.gradient = declareState(s, shapes.Make(dtypes.Float32, shape.Dimensions...), zeroStage >= shardsGradients)
	for _, slot := range b.rule.Slots(shape) {
		b.slots = append(b.slots, declareState(s, slot.Shape, zeroStage >= shardsOptimizer))
	}

	start := 0
	for _, p := range b.members {
		p.bucket, p.value = b, []view{{b.value, start, p.Shape}}
		p.gradient = view{b.gradient, start, shapes.Make(dtypes.Float32, p.Shape.Dimensions...)}
		for i, slot := range b.rule.Slots(p.Shape) {
			p.slots = append(p.slots, view{b.slots[i], start, slot.Shape})
		}
		start += p.Shape.Size()
	}
}

// join lays a tensor for each member out as the bucket is.
func (b *bucket) join(of func(*parameter) *graph.Node) *graph.Node {
	if len(b.members) == 1 {
		return of(b.members[0])
	}
	flat := lists.Map(b.members, func(p *parameter) *graph.Node { return graph.Reshape(of(p), -1) })
	return graph.Concatenate(flat, 0)
}
