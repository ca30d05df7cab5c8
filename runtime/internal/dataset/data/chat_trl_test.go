package data

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/internal/dataset/ordered"
	"github.com/trainspec/trainspec/runtime/internal/dataset/tokenizer"
	"github.com/trainspec/trainspec/runtime/job"
)

// trlTemplate has what transformers makes of each row of trl_chats.json.
type trlTemplate struct {
	Name, Source string
	Results      []struct{ Text, Prompt, Mask, Error string }
}

// recordTRLTemplates reads the templates from the installed package, since they are not ours to keep.
func recordTRLTemplates(t *testing.T, dir string) (templates []trlTemplate) {
	python := cmp.Or(os.Getenv("TRAINSPEC_PYTHON"), "python3")
	if exec.CommandContext(t.Context(), python, "-c", "import importlib.metadata as m; m.version('trl')").Run() != nil {
		t.Skip("TRAINSPEC_PYTHON has no trl")
	}
	output, err := exec.CommandContext(t.Context(), python, "../../../../scripts/record_templates.py", "testdata/trl_chats.json", dir).Output()
	if err := cmp.Or(err, json.Unmarshal(output, &templates)); err != nil || len(templates) == 0 {
		t.Fatalf("no templates: %v", err)
	}
	return templates
}

var (
	generationTag = regexp.MustCompile(`\{%[-+]?\s*generation`)
	said          = regexp.MustCompile(`Say\d`)
	clock         = regexp.MustCompile(`\d\d:\d\d(:\d\d)?`)
)

// In the rows, only the assistant says "Say", and only the others say "Ask".
func TestTRLsTemplatesEqualTransformers(t *testing.T) {
	dir := t.TempDir()
	equal(t, loadTokenizer(t, tokenizer.Bytes).Save(dir), nil)
	const config = `{"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<|im_start|>", "eos_token": "<|endoftext|>"}`
	equal(t, os.WriteFile(filepath.Join(dir, "tokenizer_config.json"), []byte(config), 0o644), nil)
	tok, err := tokenizer.ForModel(t.Context(), &job.Model{Tokenizer: dir}, nil)
	if err != nil {
		t.Fatal(err)
	}
	rows, err := ordered.ParseJSON([]byte(testFile(t, "trl_chats.json")))
	if err != nil {
		t.Fatal(err)
	}
	counts := map[string]int{}
	for _, template := range recordTRLTemplates(t, dir) {
		c, err := textEncoder{spec: &job.Dataset{ChatTemplate: template.Source}, tok: tok}.newChat()
		if err != nil {
			t.Errorf("%s: %v", template.Name, err)
			continue
		}
		counts["templates"]++
		for i, want := range template.Results {
			row := rows.([]any)[i].(object)
			conv, err := readConversation(fieldsOf(row))
			if err != nil {
				t.Fatal(err)
			}
			whole, wholeErr := c.plain.render(conv, false)
			prompt, promptErr := c.plain.render(conv.with(conv.messages[:len(conv.messages)-1]...), true)
			switch same := func(a, b string) bool { return clock.ReplaceAllString(a, "") == clock.ReplaceAllString(b, "") }; {
			case want.Error != "" && cmp.Or(wholeErr, promptErr) != nil:
				counts["refused by both"]++
				continue
			case want.Error == "" && same(whole.Text, want.Text) && same(prompt.Text, want.Prompt):
				counts["equal"]++
			case isReshaped(c.plain, conv):
				counts["reshaped"]++
				want.Mask = ""
			default:
				t.Errorf("%s, row %d:\n got %q, %v\nwant %q, %s", template.Name, i+1, whole.Text, wholeErr, want.Text, want.Error)
				continue
			}
			e, err := c.encode(fieldsOf(row))
			if err != nil {
				if counts["rows refused"]++; !strings.Contains(err.Error(), "leaves out") && (wholeErr == nil || want.Error == "") {
					t.Errorf("%s, row %d: %v", template.Name, i+1, err)
				}
				continue
			}
			var mask, supervised strings.Builder
			for n, label := range e.Labels {
				if mask.WriteByte("01"[min(1, label-Ignore)]); label != Ignore {
					supervised.WriteString(tok.Decode(e.IDs[n : n+1]))
				}
			}
			switch tagged := generationTag.MatchString(template.Source); {
			case tagged && want.Mask != "":
				if counts["masks of tags"]++; mask.String() != want.Mask {
					t.Errorf("%s, row %d: the mask differs: %q", template.Name, i+1, marked(tok, e.Sample))
				}
			case tagged:
			case strings.Contains(supervised.String(), "Ask") || len(said.FindAllString(supervised.String(), -1)) != len(said.FindAllString(whole.Text, -1)):
				t.Errorf("%s, row %d: other text than the answers is supervised: %q", template.Name, i+1, marked(tok, e.Sample))
			default:
				counts["masks found"]++
			}
		}
	}
	t.Log(counts)
}

// isReshaped is true where the template gets a thing in another form than the row has it, on purpose.
func isReshaped(t *chatTemplate, c conversation) bool {
	for _, m := range c.messages {
		asText := m.calls != nil && !strings.Contains(ordered.Describe(m.calls[0].(object)[2].Value.(object)[1].Value), "object")
		if m.inParts != t.needsParts && (t.needsParts || !t.takesParts) || m.texts == nil && t.needsContent || asText && !t.takesArgumentText {
			return true
		}
	}
	return false
}
