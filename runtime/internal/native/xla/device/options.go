package device

import "google.golang.org/protobuf/encoding/protowire"

// flag is one of XLA's debug options; its value is a bool or an int.
type flag struct {
	name  string
	value any
}

// cpuEnvironmentFlags hold for a whole process. Unrolling is half of the compile time, and gains
// nothing. As a tree, each sum would be three kernels and a copy of what it adds up: see LongSum.
const cpuEnvironmentFlags = "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling,xla_cpu_disable_slp_vectorizer " +
	"--xla_disable_hlo_passes=tree_reduction_rewriter "

// Layers share a program, whose library calls XLA records anew for each set of buffers that it does not remember.
const cudaEnvironmentFlags = "--xla_cmd_buffer_trace_cache_size=256 "

var (
	// Without this XLA drops a rounding to bf16 that it would at once widen again, and a CPU has only those.
	cpuFlags = []flag{{"xla_allow_excess_precision", false}}

	// These compile several times faster, into code that runs somewhat slower.
	quickCPUFlags = []flag{
		{"xla_backend_optimization_level", 1},
		{"xla_cpu_use_fusion_emitters", false},
		{"xla_llvm_disable_expensive_passes", true},
		{"xla_cpu_parallel_codegen_split_count", 1},
	}

	cudaFlags = []flag{
		// Autotuning would be most of the compile time, and gains nothing that we could measure.
		{"xla_gpu_autotune_level", 0},
		{"xla_gpu_enable_triton_gemm", false},
		// Merging products that share an operand costs more in copies than it saves.
		{"xla_gpu_dot_merger_threshold_mb", 0},
	}

	// These order the sums of scatters and of cuDNN's backward pass.
	deterministicCUDAFlags = []flag{{"xla_gpu_deterministic_ops", true}}
)

// compileOptions encodes flags as CompileOptionsProto.env_option_overrides. Unlike
// XLA_FLAGS, which is read once, these can differ between the programs of a process.
func (s *Session) compileOptions(quick bool) []byte {
	switch {
	case s.Kind == CUDA && s.Deterministic:
		return append(encodeFlags(cudaFlags), encodeFlags(deterministicCUDAFlags)...)
	case s.Kind == CUDA:
		return encodeFlags(cudaFlags)
	case quick:
		return append(encodeFlags(cpuFlags), encodeFlags(quickCPUFlags)...)
	default:
		return encodeFlags(cpuFlags)
	}
}

func encodeFlags(flags []flag) (encoded []byte) {
	const overridesField, keyField, valueField, boolField, intField = 7, 1, 2, 2, 3
	appendField := func(to []byte, field protowire.Number, content []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(to, field, protowire.BytesType), content)
	}
	for _, f := range flags {
		var value []byte
		switch v := f.value.(type) {
		case bool:
			value = protowire.AppendVarint(protowire.AppendTag(nil, boolField, protowire.VarintType), protowire.EncodeBool(v))
		case int:
			value = protowire.AppendVarint(protowire.AppendTag(nil, intField, protowire.VarintType), uint64(v))
		}
		entry := appendField(appendField(nil, keyField, []byte(f.name)), valueField, value)
		encoded = appendField(encoded, overridesField, entry)
	}
	return encoded
}
