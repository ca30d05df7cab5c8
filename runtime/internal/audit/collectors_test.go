package audit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/internal/audit/record"
	"github.com/trainspec/trainspec/runtime/internal/native/model"
)

// breakCollector has one raise at whatever it is told first, once the script has taken some steps.
const breakCollector = `from trainspec_observer.hooks import _watcher
broken = next(each for each in _watcher.script._collectors if each.name == %q)
attempt = broken.attempt
broken.attempt = lambda work, *args: attempt(work if _watcher.steps_seen < %d else lambda *_: 1 / 0, *args)
`

// costs has a rule that each collector is needed for.
var costs = map[record.Collector]string{
	record.OfCalls: "repeated_batch", record.OfTokens: "wrong_target", record.OfVocabulary: "eos_unsupervised", record.OfGradients: "wrong_accumulation",
	record.OfModes: "eval_mode", record.OfUpdates: "wrong_update", record.OfSchedule: "wrong_schedule", record.OfCheckpoints: "saved_weights",
	record.OfFuture: "sees_future", record.OfNeighbours: "packs_attend", record.OfFiniteDifferences: "wrong_gradient", record.OfInfluence: "no_gradient",
	record.OfLoading: "weights_not_loaded", record.OfCopies: "wrong_copy", record.OfRandomness: "repeated_randomness", record.OfMixing: "rows_mix", record.OfArguments: "input_ignored",
	record.OfExperiments: "loss_broadcast", record.OfReplay: differs,
}

func TestACollectorThatFailsCostsOnlyItsRules(t *testing.T) {
	for collector, cost := range costs {
		for name, after := range map[string]int{"trainer_packed": 0, "gpt_clips_by_hand": 2, "never_zeroed": 0, "no_causal_mask": 1} {
			// These answer only once, so it is the same to them when they fail.
			if after > 0 && slices.Contains([]record.Collector{record.OfMixing, record.OfArguments, record.OfExperiments, record.OfCopies, record.OfLoading}, collector) {
				continue
			}
			t.Run(string(collector)+"/"+name, func(t *testing.T) {
				t.Parallel()
				s, j := named(t, name), observedJob(4)
				want := outcomes(auditWithReplay(t, watched(t, name, j), j))
				s.edits = edits(s.edits, []string{"import ", fmt.Sprintf(breakCollector, collector, after) + "import "})
				j.OutputDir = s.record(t, observer.Request{ReplayFamilies: model.Families()})
				got, lost := outcomes(auditWithReplay(t, recordedRun(t, j), j)), 0
				for rule, outcome := range got {
					if strings.Contains(outcome, "ZeroDivisionError") {
						lost++
					} else if outcome != want[rule] && !strings.HasSuffix(want[rule], "the likely cause") || rule == cost && !strings.HasPrefix(outcome, "not checked") {
						t.Errorf("%s is %q, and otherwise %q", rule, outcome, want[rule])
					}
				}
				if lost > len(got)/2 {
					t.Errorf("it costs %d rules: %v", lost, got)
				}
			})
		}
	}
}
