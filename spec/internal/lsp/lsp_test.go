package lsp

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/sourcegraph/jsonrpc2"
	protocol "github.com/tliron/glsp/protocol_3_16"
)

const saved = `variable "steps" {
  default = 4
}
model "tiny" {}
dataset "toy" { format = "synthetic" }
`

// editor is a client with a suite of one saved file, base.hcl, and whatever it types.
type editor struct {
	t         *testing.T
	conn      *jsonrpc2.Conn
	dir       string
	published map[string][]protocol.Diagnostic
}

type object = map[string]any

func newEditor(t *testing.T) *editor {
	t.Helper()
	e := &editor{t: t, dir: filepath.Join(t.TempDir(), "mes spécs"), published: map[string][]protocol.Diagnostic{}}
	if err := os.Mkdir(e.dir, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(e.dir, "base.hcl"), []byte(saved), 0o644); err != nil {
		t.Fatal(err)
	}
	near, far := net.Pipe()
	go func() { _ = Serve(t.Context(), far, far) }() // it ends without a shutdown
	e.conn = jsonrpc2.NewConn(t.Context(), jsonrpc2.NewBufferedStream(near, jsonrpc2.VSCodeObjectCodec{}), e)
	t.Cleanup(func() { e.conn.Close() })
	e.call("initialize", object{}, nil)
	return e
}

func (e *editor) Handle(_ context.Context, _ *jsonrpc2.Conn, request *jsonrpc2.Request) {
	var params protocol.PublishDiagnosticsParams
	if err := json.Unmarshal(*request.Params, &params); err != nil {
		e.t.Error(err)
	}
	e.published[filepath.Base(params.URI)] = params.Diagnostics
}

func (e *editor) uri(name string) string {
	return (&url.URL{Scheme: "file", Path: filepath.Join(e.dir, name)}).String()
}

// call sends notifications as requests too, so that their diagnostics have arrived when it returns.
func (e *editor) call(method string, params object, result any) {
	e.t.Helper()
	if err := e.conn.Call(e.t.Context(), method, params, result); err != nil {
		e.t.Fatal(method, err)
	}
}

func (e *editor) open(name, text string) {
	e.t.Helper()
	e.call("textDocument/didOpen", object{"textDocument": object{"uri": e.uri(name), "text": text}}, nil)
}

// ask types a.hcl, and makes a request at the place of its ‸.
func (e *editor) ask(method, text string, result any) {
	e.t.Helper()
	before, after, _ := strings.Cut(text, "‸")
	e.open("a.hcl", before+after)
	lines := strings.Split(before, "\n")
	position := object{"line": len(lines) - 1, "character": len(utf16.Encode([]rune(lines[len(lines)-1])))}
	e.call("textDocument/"+method, object{"textDocument": object{"uri": e.uri("a.hcl")}, "position": position}, result)
}

func TestDiagnosticsFollowUnsavedTextAcrossFiles(t *testing.T) {
	e := newEditor(t)
	e.open("a.hcl", "locals {\r\n  a = [\"😀\", model.small]\r\n}\r\n")
	if got := e.published["a.hcl"]; len(got) != 1 || fmt.Sprint(got[0].Range) != "{{1 13} {1 24}}" {
		t.Fatalf("got %+v", got)
	}
	e.open("base.hcl", saved)
	e.call("textDocument/didChange", object{"textDocument": object{"uri": e.uri("base.hcl")}, "contentChanges": []object{{"text": `model "small" {}`}}}, nil)
	if got := e.published["a.hcl"]; len(got) != 0 {
		t.Errorf("an edit of another file left %+v", got)
	}
	e.call("textDocument/didClose", object{"textDocument": object{"uri": e.uri("base.hcl")}}, nil)
	if got := e.published["a.hcl"]; len(got) != 1 {
		t.Errorf("discarding the edit left %+v", got)
	}
}

func TestCompletionOnHalfTypedText(t *testing.T) {
	const run = "test \"t\" {\n  run \"a\" {\n    "
	const check = "test \"t\" {\n  matrix { n = [1] }\n  assert {\n    condition = "
	const laterRun = "\n  }\n  run \"later\" {}\n}\n"
	e := newEditor(t)
	for _, c := range []struct{ text, offers, omits string }{
		{"‸", "test", "run"},
		{run + "lear‸", "learning_rate", "layers"},
		{run + "lora {\n‸", "alpha", "seed"},
		{run + "lora { r = 1 }\n‸", "seed", "alpha"},
		{run + "optimizer = ‸", `"sgd"`, "mean"},
		{run + `optimizer = "a‸`, "adamw", "var"},
		{run + "model = ‸\n  }\n}", "model.tiny", "dataset.toy"},
		{run + "max_steps = var.‸", "steps", "tiny"},
		{run + "# seed‸", "", "seed"},
		{"recipe \"r\" {\n seed = ‸", "var", "case"},
		{"trainer \"x\" {\n command = [\"é😀 ${job.lora.‸", "alpha", "seed"},
		{"test \"t\" {\n probe \"‸", "causal", "run"},
		{check + "case.‸", "n", "steps"},
		{check + "mean(run.‸" + laterRun, "later", "loss"},
		{check + "mean(run.later.gr‸" + laterRun, "grad_norm", "later"},
		{check + "run.later.data.‸" + laterRun, "dropped_rows", "loss"},
		{"unknown {\n‸", "", "test"},
	} {
		var items []struct{ Label string }
		e.ask("completion", c.text, &items)
		has := func(label string) bool { return slices.Contains(items, struct{ Label string }{label}) }
		if c.offers != "" && !has(c.offers) || has(c.omits) {
			t.Errorf("%s\noffers %v, want %s and not %s", c.text, items, c.offers, c.omits)
		}
	}
}

func TestHover(t *testing.T) {
	e := newEditor(t)
	for text, want := range map[string]string{
		"recipe \"r\" {\n  max_gr‸ad_norm = 2\n":                   "0 is off.\n\nTakes a number, at least 0.\n\nDefault: `1`.",
		"rec‸ipe \"r\" {}":                                         "Settings that runs share",
		"locals { a = [\"😀\", var.st‸eps] }":                       "default = 4",
		"locals { a = sl‸ope([1, 2]) }":                            "`slope(numbers...)`",
		"test \"t\" {\nassert { condition = run.a.data.ro‸ws }\n}": "Samples trained on",
		"test \"t\" {\naudit { allow = [\"sees_fu‸ture\"] }\n}":    "## Why it hurts",
	} {
		var hover struct{ Contents struct{ Value string } }
		if e.ask("hover", text, &hover); !strings.Contains(hover.Contents.Value, want) {
			t.Errorf("%s\nshows %q, want %q", text, hover.Contents.Value, want)
		}
	}
}

func TestDefinitionOutlineAndFormatting(t *testing.T) {
	e := newEditor(t)
	var location protocol.Location
	if e.ask("definition", "locals { a = model.ti‸ny }", &location); location.URI != e.uri("base.hcl") || location.Range.Start.Line != 3 {
		t.Errorf("the definition is at %+v", location)
	}
	var symbols []protocol.DocumentSymbol
	if e.ask("documentSymbol", "test \"t\" {\n  run \"a\" {\n", &symbols); len(symbols) != 1 || symbols[0].Children[0].Name != "run a" {
		t.Errorf("the outline is %+v", symbols)
	}
	var edits []protocol.TextEdit
	if e.ask("formatting", "locals {\r\na=1\r\n}\r\n", &edits); fmt.Sprintf("%v", edits) != "[{{{0 0} {3 0}} locals {\r\n  a = 1\r\n}\r\n}]" {
		t.Errorf("the edits are %+v", edits)
	}
}

// A panic in the server would end the test binary.
func TestEveryKeystrokeIsAnswered(t *testing.T) {
	const whole = "test \"é\" {\n  sweep { n = { a = 1 } }\n  run \"a\" {\n    seed = case.n # 😀\n  }\n" +
		"  assert { condition = [for x in run[\"a\"].loss : \"${-x}\"][0] != f(1) }\n}\n"
	e := newEditor(t)
	for offset := range whole {
		for _, method := range []string{"completion", "hover", "definition", "documentSymbol"} {
			e.ask(method, whole[:offset]+"‸", nil)
		}
		e.ask("hover", whole[:offset]+"‸"+whole[offset:], nil)
	}
	if _, published := e.published["a.hcl"]; !published {
		t.Error("no diagnostics were published")
	}
}
