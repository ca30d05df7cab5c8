package model

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

// The frequencies are the inv_freq buffers of transformers 5.27's rotary embeddings, for the same configs.
func TestRopeSettingsCountWhereTransformersReadsThem(t *testing.T) {
	const yarn = `"rope_type": "yarn", "rope_theta": 100, "factor": 4, "original_max_position_embeddings": 64`
	truncated, untruncated := []float64{1, 0.23717082, 0.049999997, 0.0079056947}, []float64{1, 0.19858353, 0.02559525, 0.0079056947}
	local := []float64{1, 0.1, 0.0099999998, 0.001}
	for _, c := range []struct {
		family, settings string
		full, sliding    []float64
	}{
		{"llama", `"rope_parameters": {YARN, "truncate": false}`, untruncated, nil},
		{"llama", `"rope_parameters": {YARN, "truncate": null}`, untruncated, nil},
		{"llama", `"rope_parameters": {YARN}, "original_max_position_embeddings": 16`, []float64{1, 0.079056941, 0.025, 0.0079056947}, nil},
		{"gemma3_text", `"rope_parameters": {"full_attention": {YARN, "truncate": false}}`, truncated, local},
		{"gemma3_text", `"rope_parameters": {"sliding_attention": {YARN, "truncate": false}}`, []float64{1, 0.031622779, 0.001, 3.1622774e-05}, truncated},
		{"gemma3_text", `"rope_parameters": {"full_attention": {YARN}, "truncate": false}`, untruncated, local},
		{"gemma3_text", `"rope_scaling": {YARN, "truncate": false}`, truncated, local},
		{"gemma3_text", `"rope_parameters": {"full_attention": {YARN}}, "original_max_position_embeddings": 16`, truncated, local},
		{"gemma3_text", `"rope_parameters": {"full_attention": {YARN}}, "rope_scaling": {"factor": 2}`, []float64{1, 0.26352313, 0.066666663, 0.015811389}, local},
		{"gemma3_text", `"rope_theta": 100, "rope_scaling": {"type": "linear", "factor": 2}`, []float64{1, 0.31622776, 0.1, 0.031622779}, local},
		{"gemma3_text", `"rope_parameters": {"full_attention": {"rope_theta": 100, "type": "linear", "factor": 2}}`, []float64{0.5, 0.15811388, 0.050000001, 0.015811389}, local},
	} {
		dir := configDir(t, `{"model_type": "`+c.family+`", "num_key_value_heads": 1, "head_dim": 8, "max_position_embeddings": 256, `+
			strings.ReplaceAll(c.settings, "YARN", yarn)+`}`)
		m, err := open(t, job.Model{Source: dir, RandomInit: true}, nil)
		check(t, err)
		near := func(got, want float64) bool { return math.Abs(got/want-1) < 1e-6 }
		if !slices.EqualFunc(m.rope.frequencies, c.full, near) || !slices.EqualFunc(m.localRope.frequencies, c.sliding, near) {
			t.Errorf("%s with %s: got %v and %v, want %v and %v", c.family, c.settings, m.rope.frequencies, m.localRope.frequencies, c.full, c.sliding)
		}
	}
}
