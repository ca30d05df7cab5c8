package audit_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
)

// PyTorch's own steps are the oracle. A patched step shows that each formula, and not only the general checks, judges them.
func TestEachOptimizerOfPyTorchHasItsFormula(t *testing.T) {
	const patch = "stock = type(optimizer).step\n\n\n@__import__('functools').wraps(stock)\ndef further(self):\n    self.param_groups[0]['lr'] *= 1.3\n    stock.__wrapped__(self)\n" +
		"    self.param_groups[0]['lr'] /= 1.3\n\n\ntype(optimizer).step = torch.optim.Optimizer.profile_hook_step(further)\n"
	for _, call := range []string{
		"Adadelta(weight_decay=0.1)", "Adafactor(weight_decay=0.1)", "Adagrad(lr_decay=0.1, initial_accumulator_value=0.1)", "Adamax(weight_decay=0.1)", "ASGD(lambd=0.1, lr=0.5)",
		"Muon(lr=0.02)", "Muon(lr=0.02, nesterov=False, adjust_lr_fn='match_rms_adamw')", "NAdam(weight_decay=0.1)", "NAdam(weight_decay=0.1, decoupled_weight_decay=True)",
		"RAdam(lr=0.1, betas=(0.9, 0.95))", "Rprop()", "SparseAdam()",
	} {
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			name, options, _ := strings.Cut(call, "(")
			weights := "model.norm.requires_grad_(False)\nweights = [p for p in model.parameters() if p.dim() > 1]\n"
			if name == "SparseAdam" {
				weights = "model.requires_grad_(False).tokens.sparse = True\nweights = [model.tokens.weight.requires_grad_()]\n"
			}
			for suffix, want := range map[string]string{"": "held", patch: "error"} {
				s := script{file: "steps.py", edits: []string{
					stepsAdam, fmt.Sprintf("%soptimizer = torch.optim.%s(weights, %s\n%s", weights, name, options, suffix), "    nn.utils.clip_grad_norm_(model.parameters(), 10)\n", "",
				}}
				j := observedJob(8) // RAdam changes its formula at step 6
				j.OutputDir = fork(t, s.write(t), 1, observer.Request{StopAfter: 8, SkipProbes: true}, s.file)
				found := audit.Audit(recordedRun(t, j))
				if got := outcomes(found)["wrong_update"]; got != want {
					t.Errorf("wrong_update is %s, want %s:\n%s", got, want, messages(found))
				}
			}
		})
	}
}
