package record

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
)

func TestWhatWasNotMeasuredIsNeverAZero(t *testing.T) {
	const (
		header = `{"header":{"format_version":2,"pid":1}}` + "\n"
		gap    = `{"gap":{"collector":"modes","reason":"it failed","traceback":""}}` + "\n"
		pass   = `{"pass":{"at":null,"loss":null,"loss_scale":null,"mean_weight":null,"labelled":true,"reaches_inputs":false,"returned":false,"uncompiled":false,"has_one_batch":false,"calls":1,` +
			`"called_at":null,"dtypes":[],"reached":[],"rows":[1],"tokens":[],"switched_off":[],"gradients":{"weights":[],"added":"","of_mesh":[],"norms_before":"","norms_after":""},"inputs":null,"indices":null,"by_library":false,` +
			`"cancels":false,"scored":[],"rewards":[],"names_reference":false,"chunk":null,"whole_batch":null,"randomness":{"states":{},"drawn":[],"dataset":""}}}` + "\n"
	)
	with := func(old, text string) string { return strings.Replace(pass, old, text, 1) }
	unmeasured := with(`"switched_off":[]`, `"switched_off":null`)
	for text, want := range map[string]string{
		header + pass:             "<nil>",
		header + gap + unmeasured: "<nil>",
		header + unmeasured:       "pass.switched_off is null",
		header + gap + with(`"tokens":[]`, `"tokens":null`): "pass.tokens is null",
		header + with(`"calls":1`, `"calls":null`):          "pass.calls is null",
		header + with(`"rows":[1]`, `"rows":[null]`):        "pass.rows is null",
		header + with(`"loss":null,`, ""):                   `pass lacks "loss"`,
		header + with(`"calls"`, `"Calls"`):                 `pass lacks "calls"`,
		header + with(`"calls"`, `"extra":1,"calls"`):       `pass has the unknown key "extra"`,
		header + with(`"added":""`, `"added":"AAAAAA=="`):   "do not have their weights' sizes",
		header + with(`"reached":[]`, `"reached":[0]`):      "a weight that was never listed",
		header + `{"gradient_checks":{"checks":[{"name":"F","at":null,"is_model":false,"unchecked":"","stands_in":false,"trials":[]}]}}` + "\n": "neither trials nor a reason",
		pass:            "header must come first",
		header + header: "header must come first",
	} {
		if _, err := NewReader(fstest.MapFS{"a.jsonl": {Data: []byte(text)}}).Read(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%sgives %v, want %s", text, err, want)
		}
	}
}
