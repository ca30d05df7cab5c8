package audit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/audit"
	"github.com/trainspec/trainspec/runtime/internal/audit/observer"
	"github.com/trainspec/trainspec/runtime/job"
)

const (
	underAnySharding = "wrong_target uneven_token_weights loss_scale sees_future rows_mix no_gradient wrong_gradient not_in_optimizer wrong_accumulation wrong_update wrong_clipping "
	withExperiments  = underAnySharding + "wrong_loss_input loss_broadcast input_ignored "
	withSplitRows    = "wrong_target uneven_token_weights loss_scale no_gradient not_in_optimizer wrong_accumulation wrong_update ranks_disagree_on_data "
	onWholeRows      = "sees_future rows_mix wrong_gradient wrong_loss_input loss_broadcast input_ignored "
	// The model has 40 × 16 + 2 × (4 × 16 × 16 + 32) + 16 × 40 + 40 parameters.
	wholeModel = "3,432 parameters"
)

// spread is a run of spread.py. want lists its errors and warnings, and says holds parts of its audit.
type spread struct {
	words       string
	ranks       int
	want, holds string
	says        []string
}

var spreads = []spread{
	{"fsdp1", 2, "", withExperiments + "ranks_share_data", []string{wholeModel, "8 samples, 128 supervised tokens", "in 2 shards under FSDP1", "clipped to a norm of 0.1"}},
	{"fsdp1+original+no_sync+bf16", 2, "", withExperiments, []string{wholeModel}},
	{"fsdp2+bf16", 2, "", withExperiments, []string{wholeModel}},
	{"hsdp", 4, "", withExperiments + "ranks_diverge ranks_share_data", []string{"4 data-parallel, in 2 shards under FSDP2"}},
	{"zero1", 2, "", withExperiments + "ranks_share_data", []string{wholeModel, "clipped to a norm of 0.1"}},
	{"zero2+bf16", 2, "", withExperiments, []string{wholeModel}},
	{"zero3", 2, "", withExperiments, []string{wholeModel, "clipped to a norm of 0.1"}},
	{"tp+split_loss", 2, "", underAnySharding + "ranks_disagree_on_data ranks_diverge", []string{wholeModel, "4 samples, 64 supervised tokens", "2 tensor-parallel"}},
	{"sp", 2, "", withExperiments + "ranks_disagree_on_data ranks_diverge", nil},
	{"sp+fsdp2", 4, "", withExperiments + "ranks_disagree_on_data ranks_share_data", []string{"2 data-parallel × 2 tensor-parallel", "8 samples, 128 supervised tokens"}},
	{"cp+fsdp2", 2, "", withSplitRows + onWholeRows, []string{wholeModel, "4 samples, 64 supervised tokens", "2 context-parallel", "without context parallelism"}},
	{"cp+ddp", 4, "", withSplitRows + onWholeRows + "ranks_share_data", []string{"8 samples, 128 supervised tokens", "2 data-parallel × 2 context-parallel"}},
	{"pp", 2, "", underAnySharding + "ranks_disagree_on_data wrong_loss_input", []string{wholeModel, "2 micro-batches of 2 × 16 tokens, 4 samples", "2 pipeline stages"}},
	{"pp+packed", 2, "", "packs_attend", nil},
	{"pp+padded", 2, "", "padding_attended", nil},
	{"pp+zero_bubble", 2, "", underAnySharding, []string{wholeModel}},
	{"pp+interleaved+fsdp2", 4, "", underAnySharding + "ranks_share_data", []string{wholeModel, "8 samples"}},

	{"fsdp1+never_zeroed", 2, "wrong_accumulation", "", []string{"never zeroed"}},
	{"fsdp1+original+sees_future+left_out", 2, "sees_future not_in_optimizer", "", []string{"3.bias"}},
	{"fsdp1+original+local_norm", 2, "wrong_clipping", "", []string{"the norm of its own shard"}},
	{"fsdp1+by_hand", 2, "wrong_clipping", "", []string{"different factors"}},
	{"fsdp1+detached+same_rows", 2, "no_gradient ranks_share_data", "", []string{"1.v.weight"}},
	{"fsdp2+mixes_rows", 2, "rows_mix", "", nil},
	{"hsdp+undivided", 4, "loss_scale", "", nil},
	{"zero1+divided_twice", 2, "loss_scale", "", nil},
	{"zero2+detached", 2, "no_gradient", "", nil},
	{"zero3+sees_future+softmax_twice", 2, "sees_future wrong_loss_input", "", nil},
	{"tp+by_global_rank", 2, "ranks_disagree_on_data", "", nil},
	{"tp+never_zeroed+unshifted", 2, "wrong_target wrong_accumulation", "", nil},
	{"sp+plain_norm", 2, "ranks_diverge", "", []string{"within a tensor-parallel group", "1.norm.weight"}},
	{"tp+fsdp2+same_rows", 4, "ranks_share_data", "", []string{"Ranks 0 and 2"}},
	{"cp+fsdp2+by_global_rank", 2, "ranks_disagree_on_data", "", nil},
	{"cp+fsdp2+gathers+sees_future+never_zeroed", 2, "sees_future wrong_accumulation", "", nil},
	// Ranks that each take the mean over their own positions weigh them unevenly. They see no future for that.
	{"cp+fsdp2+prompts", 2, "uneven_token_weights", "sees_future", nil},
	{"cp+ddp+unshifted+softmax_twice", 2, "wrong_target wrong_loss_input", "", nil},
	{"cp+ddp+mixes_rows", 2, "rows_mix", "", nil},
	{"pp+sees_future+undivided", 2, "sees_future loss_scale", "", nil},
	{"pp+packed+unmasked", 2, "packs_attend", "", []string{"first 5 tokens"}},
	{"pp+padded+unmasked", 2, "padding_attended", "", []string{"Give every stage"}},
	{"pp+unshifted", 2, "wrong_target", "", []string{"learns to copy its input"}},
	{"pp+by_global_rank", 2, "ranks_disagree_on_data", "", nil},
	{"pp+local_norm+softmax_twice", 2, "wrong_loss_input wrong_clipping", "", nil},
	{"pp+zero_bubble+never_zeroed", 2, "wrong_accumulation", "", nil},
}

func TestSharding(t *testing.T) {
	for _, s := range spreads {
		t.Run(s.words, s.check)
	}
}

func (s spread) check(t *testing.T) {
	t.Parallel()
	j, args := observedJob(4), []string{"spread.py", s.words}
	if strings.HasPrefix(s.words, "zero") {
		args = slices.Insert(args, 1, apart(t))
	}
	j.OutputDir = fork(t, script{file: "spread.py"}.write(t), s.ranks, observer.Request{StopAfter: 4}, args...)
	found := audit.Audit(recordedRun(t, j))
	text := fmt.Sprint(found.Seen, found.Findings)
	t.Logf("%s\n%v", text, slices.DeleteFunc(found.Unchecked, func(u job.Unchecked) bool { return u.DoesNotApply }))
	if got := alarmsOf(found); got != s.want {
		t.Errorf("found %q, want %q", got, s.want)
	}
	for _, rule := range strings.Fields(s.holds) {
		if !slices.Contains(found.Held, rule) {
			t.Errorf("%s did not hold", rule)
		}
	}
	for _, part := range s.says {
		if !strings.Contains(text, part) {
			t.Errorf("the audit does not say %q", part)
		}
	}
}

// alarmsOf names the rules that gave an error or a warning.
func alarmsOf(found *job.Audit) string {
	var alarms []string
	for _, f := range found.Findings {
		if f.Severity != job.Note {
			alarms = append(alarms, f.Rule)
		}
	}
	return strings.Join(slices.Compact(alarms), " ")
}
