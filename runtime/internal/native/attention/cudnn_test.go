package attention

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/shapes"
)

// A card accepts these settings, and then agrees with the plain kernel. This notices a change where there is no card.
func TestTheCallToCuDNN(t *testing.T) {
	call := cudnnCall{query: shapes.Make(dtypes.Float16, 2, 128, 6, 64), scale: 0.125, segments: 3}
	var config map[string]any
	if err := json.Unmarshal([]byte(call.config(forwardProducts)), &config); err != nil {
		t.Fatal(err)
	}
	const want = "map[algorithm:map[is_cudnn_frontend:true math_type:TENSOR_OP_MATH workspace_size:0] " +
		"bmm1_dot_dimension_numbers:map[lhs_batch_dimensions:[0 2] lhs_contracting_dimensions:[3] rhs_batch_dimensions:[0 2] rhs_contracting_dimensions:[3]] " +
		"bmm2_dot_dimension_numbers:map[lhs_batch_dimensions:[0 1] lhs_contracting_dimensions:[3] rhs_batch_dimensions:[0 2] rhs_contracting_dimensions:[1]] " +
		"fmha_scale:0.125 intermediate_tensor_shape:map[dimensions:[2 6 128 128] element_type:F16 is_dynamic_dimension:[false false false false] " +
		"layout:map[minor_to_major:[3 2 1 0]]] is_flash_attention:true mask_type:PADDING_CAUSAL max_seg_per_batch:3]"
	if got := fmt.Sprint(config["cudnn_fmha_backend_config"]); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestAMethodRefusesWhatItDoesNotSolve(t *testing.T) {
	for name, attend := range map[string]func(){
		"plain": func() { Plain(Problem{Split: true}) },
		"tiled": func() { Tiled(Problem{Split: true}) },
		"fused": func() { Fused{}.Attend(Problem{Pattern: Pattern{Window: 4}}) },
	} {
		func() {
			defer func() {
				if _, refused := recover().(string); !refused {
					t.Errorf("%s did not refuse", name)
				}
			}()
			attend()
		}()
	}
}
