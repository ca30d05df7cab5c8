package audit_test

import (
	"slices"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit/facts"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
)

func editedGPT(t *testing.T, edits []string) *facts.Run {
	j := observedJob(4)
	j.OutputDir = script{name: t.Name(), file: "gpt.py", edits: edits}.record(t, observer.Request{})
	return recordedRun(t, j)
}

// fusedInside has the model compute x by these statements, and return only its fused loss.
func fusedInside(statements string) []string {
	return edits(fusedLoss, []string{
		"return self.final(self.block(x, mask))", statements + "\n        return FusedLoss.apply(x[:, :-1].flatten(0, 1), self.head.weight, labels[:, 1:].flatten())",
		"losses = FusedLoss.apply(logits[:, :-1].flatten(0, 1), model.head.weight, labels[:, 1:].flatten())", "losses = logits",
	})
}

func predictsNextToken(tokens *record.Tokens) bool {
	for i, target := range tokens.Targets {
		if target != record.NoTarget && target != tokens.IDs[i+1] {
			return false
		}
	}
	return true
}

// The observer follows fewer modules after a step's first micro-batch.
func TestALaterMicroBatchMayTakeAnotherWayThroughTheModel(t *testing.T) {
	const isLater = "ids is batches[1][0]"
	for name, c := range map[string]struct {
		edits []string
		// read says of each of a step's two micro-batches whether it has tokens.
		read []bool
	}{
		"the same way, with capped logits and positions first": {edits(lossInside, []string{
			"nn.Linear(WIDTH, VOCABULARY, bias=False)", "nn.Sequential(nn.Linear(WIDTH, VOCABULARY), nn.Tanh())",
			"self.tokens(ids) + self.positions(positions)", "self.positions(positions) + self.tokens(ids)",
		}), []bool{true, true}},
		"another head": {edits(lossInside, []string{
			"        self.head = ", "        self.other = nn.Linear(WIDTH, VOCABULARY)\n        self.head = ",
			"logits = self.head(", "logits = (self.other if " + isLater + " else self.head)(",
		}), []bool{true, true}},
		"the last layer is dropped before a fused loss": {
			fusedInside("x = self.block(x, mask)\n        x = x if " + isLater + " else self.final(x)"), []bool{true, true},
		},
		"a fused loss leaves the logits unused": {fusedInside("x = self.final(self.block(x, mask))\n        self.head(x)"), []bool{true, true}},
		"the first has no tokens": {edits(lossInside, []string{
			"x = self.tokens(ids) + self.positions(positions)", "x = self.tokens(ids) if " + isLater + " else torch.randn(2, LENGTH, WIDTH, device=DEVICE)",
			"= 2, 6", "= 2, 1",
		}), []bool{false, true}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			passes := editedGPT(t, c.edits).Lead.Passes
			if len(passes) < 2 {
				t.Fatalf("%d passes were recorded", len(passes))
			}
			for i, pass := range passes {
				if isRead := slices.ContainsFunc(pass.Tokens, predictsNextToken); isRead != c.read[i%2] {
					t.Errorf("pass %d has tokens, each with the next for its target: %v", i+1, isRead)
				}
			}
		})
	}
}

func TestAWeightThatSeveralCheckpointedPiecesUseHasOneContribution(t *testing.T) {
	t.Parallel()
	run := editedGPT(t, []string{gptHead, "for _ in range(3):\n" +
		"            x = torch.utils.checkpoint.checkpoint(self.block, x, mask, use_reentrant=True)\n        return self.head(self.final(x))"})
	for _, s := range run.Steps {
		if got := len(s.LastPass().Gradients); got != len(run.Lead.Weights) || !s.Gradient.Explained() {
			t.Errorf("a pass adds to %d of %d gradients, and the step's is %+v", got, len(run.Lead.Weights), s.Gradient)
		}
	}
}
