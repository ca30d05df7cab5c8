package tokenizer

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/trainspec/trainspec/runtime/job"
)

const tiny = `{"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}`

func loadFiles(t *testing.T, dir string, files map[string]string) (*Tokenizer, error) {
	t.Helper()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return ForModel(t.Context(), &job.Model{Source: dir}, nil)
}

func TestBytes(t *testing.T) {
	tok, err := ForModel(t.Context(), &job.Model{Architecture: "llama"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	eos, _ := tok.EOSID()
	got := append(tok.Encode("<|im_start|>a é\x00<|im_end|>"), eos, tok.PadID(), int32(tok.VocabSize()))
	if want := []int32{257, 'a', ' ', 0xC3, 0xA9, 0, 258, 256, 256, 259}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestUnsupportedPartsAreRefusedByName(t *testing.T) {
	for definition, want := range map[string]string{
		`{"model": {"type": "Unigram", "vocab": [["a", 0]]}}`:             `the model "Unigram" is not supported`,
		`{"model": {"vocab": {"a": 0}, "merges": [], "dropout": 0.1}}`:    `the BPE option "dropout"`,
		`{"model": {"vocab": {"a": 0}, "merges": ["a z"]}}`:               `the merge of "a" and "z"`,
		`{"model": {"vocab": {"a": 2000000000}, "merges": []}}`:           "has id 2000000000",
		tiny + `, "normalizer": {"type": "Precompiled"}}`:                 `the normalizer "Precompiled"`,
		tiny + `, "pre_tokenizer": {"type": "Punctuation"}}`:              `the pre-tokenizer "Punctuation"`,
		tiny + `, "pre_tokenizer": {"type": "Split", "behavior": "Odd"}}`: `the Split behavior "Odd"`,
		tiny + `, "post_processor": {"type": "RobertaProcessing"}}`:       `the post-processor "RobertaProcessing"`,
		tiny: "tokenizer.json: unexpected end of JSON input",
	} {
		if _, err := loadFiles(t, t.TempDir(), map[string]string{definitionFile: definition}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOnlyAnUnnamedTokenizerIsOptional(t *testing.T) {
	dir := t.TempDir()
	_, implied := ForModel(t.Context(), &job.Model{Source: dir}, nil)
	_, named := ForModel(t.Context(), &job.Model{Tokenizer: dir}, nil)
	if !errors.Is(implied, fs.ErrNotExist) || named == nil || errors.Is(named, fs.ErrNotExist) {
		t.Errorf("got %v and %v", implied, named)
	}
}

// Each step adds a file to one directory, so this also shows that an edit is seen.
func TestSettingsComeFromTheStrongestFile(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct {
		file, content string
		pad           int32
		template      string
	}{
		{definitionFile, "\uFEFF" + tiny + "}", 0, ""},
		{modelFile, `{"eos_token_id": [1, 2], "pad_token_id": null}`, 1, ""},
		{configFile, `{"eos_token": "ab", "chat_template": "one"}`, 2, "one"},
		{tokenMapFile, `{"eos_token": {"content": "b"}}`, 1, "one"},
		{configFile, `{"pad_token": "<pad>", "added_tokens_decoder": {"3": {"content": "<pad>"}},
			"chat_template": [{"name": "tools", "template": "two"}, {"name": "default", "template": "three"}]}`, 3, "three"},
		{templateFile, "four", 3, "four"},
	} {
		tok, err := loadFiles(t, dir, map[string]string{c.file: c.content})
		if err != nil {
			t.Fatal(err)
		}
		if tok.PadID() != c.pad || tok.ChatTemplate() != c.template {
			t.Errorf("after %s: pad %d, template %q", c.content, tok.PadID(), tok.ChatTemplate())
		}
	}
}

func TestPadToken(t *testing.T) {
	tok, err := ForModel(t.Context(), &job.Model{PadToken: TurnEnd}, nil)
	if err != nil || tok.PadID() != 258 || load(t, Bytes).PadID() != 256 {
		t.Errorf("pad_token is not applied to its own model alone: %v", err)
	}
	if _, err := ForModel(t.Context(), &job.Model{PadToken: "<pad>"}, nil); err == nil || !strings.Contains(err.Error(), `pad_token "<pad>"`) {
		t.Errorf("got %v", err)
	}
}

func TestSavedTokenizerLoads(t *testing.T) {
	const text = "<s><|im_start|>The café, 2031"
	for _, source := range []string{Bytes, "testdata/qwen1", "testdata/mistral", "testdata/llama2_class"} {
		original, dir := load(t, source), t.TempDir()
		if err := original.Save(dir); err != nil {
			t.Fatal(err)
		}
		saved := load(t, dir)
		if !slices.Equal(saved.Encode(text), original.Encode(text)) || saved.PadID() != original.PadID() || saved.ChatTemplate() != original.ChatTemplate() {
			t.Errorf("%s changed", source)
		}
	}
}

func FuzzDecodeUndoesEncode(f *testing.F) {
	f.Add("The  café\n今日 🙂 12")
	byteLevel, sentencePiece := load(f, Bytes), load(f, "testdata/mistral")
	f.Fuzz(func(t *testing.T, text string) {
		text = "a" + text // SentencePiece cannot tell a leading space from its own
		for _, tok := range []*Tokenizer{byteLevel, sentencePiece} {
			got := strings.TrimPrefix(tok.Decode(tok.Encode(text)), " ")
			if got != text && utf8.ValidString(text) && !strings.Contains(text, metaspace) {
				t.Errorf("got %q, want %q", got, text)
			}
		}
	})
}

func FuzzDefinition(f *testing.F) {
	f.Add(tiny + `, "added_tokens": [{"id": 3, "content": " ", "lstrip": true, "rstrip": true}],
		"normalizer": {"type": "Prepend", "prepend": "▁"}, "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Digits"}]}}`)
	f.Fuzz(func(t *testing.T, definition string) {
		tok, err := build(files{definitionFile: []byte(definition)})
		if err != nil {
			return
		}
		ids, marks := tok.EncodeSpans("ab  a 12 é", []Span{{1, 6}})
		if len(ids) != len(marks) || (len(ids) > 0 && int(slices.Max(ids)) >= tok.VocabSize()) {
			t.Errorf("got %v and %v from a vocabulary of %d", ids, marks, tok.VocabSize())
		}
	})
}

func BenchmarkOneMegabyteWord(b *testing.B) {
	tok := load(b, "testdata/qwen2")
	for _, unit := range []string{"the", " ", "\n "} {
		word := strings.Repeat(unit, 1<<20/len(unit))
		b.Run(unit, func(b *testing.B) {
			for b.Loop() {
				tok.Encode(word)
			}
		})
	}
}

// The names are those of transformers' special_tokens_map.
func TestTemplatesGetEverySpecialTokenButANullBOS(t *testing.T) {
	tok, err := loadFiles(t, t.TempDir(), map[string]string{
		definitionFile: tiny + "}", modelFile: `{"bos_token_id": 0, "eos_token_id": 1}`,
		configFile: `{"bos_token": null, "add_bos_token": false, "sep_token": "a", "image_token": {"content": "ab"}, "extra_special_tokens": {"boi_token": "b"},
			"chat_template": [{"name": "tool_use", "template": "one"}, {"name": "default", "template": "two"}]}`,
	})
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{"eos_token": "b", "sep_token": "a", "image_token": "ab", "boi_token": "b"}
	if got := tok.SpecialTokens(); !maps.Equal(got, want) || tok.ToolTemplate() != "one" {
		t.Errorf("got %v and the template %q", got, tok.ToolTemplate())
	}
}
