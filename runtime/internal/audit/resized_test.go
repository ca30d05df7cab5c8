package audit_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit"
)

// resizedGains gives the model a weight that is resized after step 2, as are its moments.
func resizedGains(from, to int) []string {
	return []string{
		"self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)",
		fmt.Sprintf("self.head, self.gains = nn.Linear(WIDTH, VOCABULARY, bias=False), nn.Parameter(torch.ones(%d))", from),
		"return self.head(", "return self.gains.mean() * self.head(",
		gptLoop, gptLoop + fmt.Sprintf(`    if step == 2:
        state, model.gains.grad = optimizer.state[model.gains], None
        for each in (model.gains, state["exp_avg"], state["exp_avg_sq"]):
            each.data = each.data.repeat(2)[:%d]
        del logits, losses, loss
`, to),
	}
}

func TestAResizedWeightCostsOnlyTheRulesThatItWouldMislead(t *testing.T) {
	const named = "gains changed its size during the run"
	for name, c := range map[string]struct {
		edits                []string
		accumulation, update string
		findings             int
	}{
		"smaller than a sample": {resizedGains(8, 5), named, named, 0},
		"shrunk":                {resizedGains(300, 200), "held", "held", 0},
		"grown":                 {resizedGains(200, 300), "held", "held", 0},
		"beside a bug":          {edits(resizedGains(300, 200), []string{gptZero, ""}), "error", "held", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			found := audit.Audit(editedGPT(t, c.edits))
			if len(found.Findings) != c.findings {
				t.Errorf("found %+v", found.Findings)
			}
			want := map[string]string{"wrong_target": "held", "wrong_accumulation": c.accumulation, "wrong_update": c.update, "saved_weights": named}
			for rule, outcome := range want {
				if got := outcomes(found)[rule]; !strings.Contains(got, outcome) {
					t.Errorf("%s is %q, want %q", rule, got, outcome)
				}
			}
		})
	}
}
