package facts

import (
	"fmt"

	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

// JudgeCompiled tells a compiler's bug from its rounding. If it cannot, it says why.
func (r *Run) JudgeCompiled(call record.CompiledCall) (differs bool, whyUnknown string) {
	distance := float64(call.Distance)
	switch {
	case distance <= GradientTolerance:
		return false, ""
	case call.Draws:
		return false, "the call draws random numbers, as for dropout, and the compiler may draw others"
	case call.Noise == nil && r.IsHalf() || !(distance > 5*call.Noise.Or(0)):
		return false, fmt.Sprintf("they are %.2g apart, which rounding may explain", distance)
	}
	return true, ""
}
