package interp_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

func TestSnapshotIsWrittenOnlyByUpdate(t *testing.T) {
	w := newWorkspace(t, test("t", "snapshot { run = run.a }", "a"))
	same, changed := &fakeRuntime{}, onSeed(42, func(r *job.Result) { r.Loss[2] = 2.6 })
	w.expect(same, "fail", "Missing snapshot")
	if _, err := os.Stat("snapshots"); err == nil {
		t.Error("a run without --update wrote a snapshot")
	}

	w.options.Update, w.options.Version = true, "v1"
	w.expect(onSeed(42, func(r *job.Result) { r.WeightsUnmoved = true }), "fail", "not recorded, because the case fails")
	w.expect(same, "pass", "recorded in snapshots/t.json")

	w.options.Update, w.options.Version = false, "v2"
	w.expect(same, "pass")
	w.expect(changed, "fail", `step 3: "snapshot" has 2.5 and "a" has 2.6`, "in fp32 on cpu (fake), trainspec v1", "x snapshot")

	for text, says := range map[string]string{`{"format_version": 2}`: "its format_version is 2", `{"format_ver`: "unexpected end"} {
		if err := os.WriteFile("snapshots/t.json", []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		w.expect(same, "error", says)
	}
}

func TestSnapshotGuardsOneSideForEachKey(t *testing.T) {
	t.Setenv("TRAINSPEC_VAR_card", "h100")
	w := newWorkspace(t, `variable "card" {}`+"\n"+test("../t", `snapshot { run = run.a };`+
		`snapshot {;run = run.a;metrics = ["tokens_per_second"];fail_on = "lower";key = var.card;}`, "a"))
	speed := func(x float64) *fakeRuntime { return onSeed(42, func(r *job.Result) { r.TokensPerSecond = x }) }
	w.options.Update = true
	w.expect(speed(100), "pass")
	t.Setenv("TRAINSPEC_VAR_card", "h200")
	w.expect(speed(200), "pass")

	w.options.Update = false
	w.expect(speed(170), "fail", `"snapshot" has 200 and "a" has 170`)
	t.Setenv("TRAINSPEC_VAR_card", "h100")
	w.expect(speed(170), "pass")
	w.expect(speed(91), "pass")
	t.Setenv("TRAINSPEC_VAR_card", "a100")
	w.expect(speed(100), "fail", `under the key "a100"`)
	if files, _ := filepath.Glob("snapshots/*"); len(files) != 1 {
		t.Errorf("the snapshots are %v", files)
	}
}
