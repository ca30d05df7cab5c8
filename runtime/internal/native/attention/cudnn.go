package attention

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gomlx/gomlx/pkg/core/dtypes"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/shapes"

	"github.com/trainspec/trainspec/runtime/internal/native/xla/tracing"
)

// cudnnCall writes the custom calls through which XLA reaches cuDNN's attention.
type cudnnCall struct {
	*tracing.Trace
	query    shapes.Shape // [row, token, head, feature]
	scale    float64
	segments int // to a row
}

// XLA works out the tensors' strides from the products that the kernel stands for.
var (
	forwardProducts = product("bmm1", 3, 3, 2) + product("bmm2", 3, 1, 1)

	backwardProducts = product("bmm1_grad_gemm1", 2, 1, 1) + product("bmm1_grad_gemm2", 3, 1, 1) +
		product("bmm2_grad_gemm1", 2, 1, 1) + product("bmm2_grad_gemm2", 3, 3, 2)
)

func product(name string, leftSummed, rightSummed, leftHeads int) string {
	return fmt.Sprintf(`"%s_dot_dimension_numbers": {"lhs_contracting_dimensions": [%d], "rhs_contracting_dimensions": [%d], `+
		`"lhs_batch_dimensions": [0, %d], "rhs_batch_dimensions": [0, 2]}, `, name, leftSummed, rightSummed, leftHeads)
}

// config is XLA's CudnnfMHABackendConfig.
func (c cudnnCall) config(products string) string {
	mask, element := "CAUSAL", "BF16"
	if c.segments > 1 {
		mask = "PADDING_CAUSAL"
	}
	if c.query.DType == dtypes.Float16 {
		element = "F16"
	}
	return fmt.Sprintf(`{"cudnn_fmha_backend_config": {%s"fmha_scale": %g, "mask_type": %q, "max_seg_per_batch": %d, `+
		`"is_flash_attention": true, "algorithm": {"math_type": "TENSOR_OP_MATH", "is_cudnn_frontend": true, "workspace_size": 0}, `+
		`"intermediate_tensor_shape": {"element_type": %q, "dimensions": [%d, %d, %[8]d, %[8]d], `+
		`"layout": {"minor_to_major": [3, 2, 1, 0]}, "is_dynamic_dimension": [false, false, false, false]}}}`,
		products, c.scale, mask, c.segments, element, c.query.Dim(0), c.query.Dim(2), c.query.Dim(1))
}

// run makes one call. cuDNN names the axes of its four-axis results [row, head, token,
// feature]; their layout and a transpose, which moves nothing, give them our order.
func (c cudnnCall) run(target, products string, operands []*graph.Node, results ...shapes.Shape) []*graph.Node {
	var names, operandLayouts, resultLayouts []string
	var operandShapes, resultShapes []shapes.Shape
	for i, operand := range operands {
		names = append(names, fmt.Sprint("%a", i))
		operandShapes = append(operandShapes, operand.Shape())
		operandLayouts = append(operandLayouts, rowMajor(operand.Rank()))
	}
	for _, shape := range results {
		layout := rowMajor(shape.Rank())
		if shape.Rank() == 4 {
			shape = shapes.Make(shape.DType, shape.Dim(0), shape.Dim(2), shape.Dim(1), shape.Dim(3))
			layout = layoutText("3", "1", "2", "0")
		}
		resultShapes, resultLayouts = append(resultShapes, shape), append(resultLayouts, layout)
	}
	var bound []string
	for i := range results {
		bound = append(bound, fmt.Sprint("%r", i))
	}
	// The last result is a workspace, which XLA sizes.
	body := fmt.Sprintf(`%s, %%workspace = "stablehlo.custom_call"(%s) {call_target_name = %q, api_version = 2 : i32, `+
		`backend_config = %q, operand_layouts = [%s], result_layouts = [%s, %s]} : (%s) -> (%s, tensor<0xui8>)`,
		strings.Join(bound, ", "), strings.Join(names, ", "), target, c.config(products),
		strings.Join(operandLayouts, ", "), strings.Join(resultLayouts, ", "), rowMajor(1),
		tracing.TypeText(operandShapes...), tracing.TypeText(resultShapes...))
	nodes := c.Kernel(body, operands, resultShapes...)
	for i, node := range nodes {
		if node.Rank() == 4 {
			nodes[i] = graph.Transpose(node, 1, 2)
		}
	}
	return nodes
}

func rowMajor(rank int) string {
	minorToMajor := make([]string, rank)
	for i := range minorToMajor {
		minorToMajor[i] = strconv.Itoa(rank - 1 - i)
	}
	return layoutText(minorToMajor...)
}

func layoutText(minorToMajor ...string) string {
	return fmt.Sprintf("dense<[%s]> : tensor<%dxindex>", strings.Join(minorToMajor, ", "), len(minorToMajor))
}
