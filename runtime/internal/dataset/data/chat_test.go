package data

import (
	"strconv"
	"strings"
	"testing"

	"github.com/trainspec/trainspec/runtime/job"
)

func TestRenderedTextEqualsTransformers(t *testing.T) {
	tok := loadTokenizer(t, chatModel)
	for _, c := range references[struct {
		Template, Text string
		Messages       []any
	}](t, "chats.json") {
		d := job.Dataset{Format: "chat", Rows: []map[string]any{{"messages": c.Messages}}}
		if c.Template != "" {
			d.ChatTemplate = testFile(t, "templates/"+c.Template)
		}
		p, err := prepareWith(t, newJob(d), tok)
		if err != nil {
			t.Errorf("%s: %v", c.Template, err)
			continue
		}
		equal(t, tok.Decode(p.Train[0][0].IDs), c.Text)
	}
}

func TestChatLabels(t *testing.T) {
	const (
		echo = `[{"messages": [{"role": "user", "content": "yes"}, {"role": "assistant", "content": "yes"},
			{"role": "user", "content": "assistant"}, {"role": "assistant", "content": "assistant"}]}]`
		padded   = `[{"messages": [{"role": "user", "content": " Où? "}, {"role": "assistant", "content": "\n Là 🙂\n"}]}]`
		empty    = `[{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": ""}, {"role": "user", "content": "Well?"}]}]`
		thinking = `[{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "<think>x</think>\n1"},
			{"role": "user", "content": "b"}, {"role": "assistant", "content": "<think>\ny\n</think>\n\n2"}]}]`
		shareGPT = `[{"conversations": [{"from": "gpt", "value": "Hello"}, {"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes?"}]}]`
		system   = `[{"messages": [{"role": "system", "content": "Be terse."}, {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "No"}]}]`

		llamaStart = "<|start_header_id|>system<|end_header_id|>\n\nDate: 1 May 2031\n\n<|eot_id|><|start_header_id|>user<|end_header_id|>\n\n"
	)
	template := func(name string) string { return testFile(t, "templates/"+name+".jinja") }
	for _, c := range []struct{ name, tokenizer, template, rows, want string }{
		{"text that occurs elsewhere", "bytes", "", echo,
			"<|im_start|>user\nyes<|im_end|>\n<|im_start|>assistant\n«yes<|im_end|>»\n" +
				"<|im_start|>user\nassistant<|im_end|>\n<|im_start|>assistant\n«assistant<|im_end|>»\n"},
		{"the tokenizer's own", chatModel, "", system,
			"<|im_start|>system\nBe terse.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n«No<|im_end|>»\n"},
		{"untrimmed", "bytes", "chatml", padded,
			"<|im_start|>user\n Où? <|im_end|>\n<|im_start|>assistant\n«\n Là 🙂\n<|im_end|>»\n"},
		{"empty answer", "bytes", "chatml", empty,
			"<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n«<|im_end|>»\n<|im_start|>user\nWell?<|im_end|>\n"},
		{"trimmed", "llama3", template("llama3"), padded,
			llamaStart + "Où?<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n«Là 🙂<|eot_id|>»"},
		{"end token that the tokenizer lacks", "bytes", template("llama3"), padded,
			llamaStart + "Où?<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n«Là 🙂<|eot_id|>»"},
		{"space joined to the first word", "mistral", template("mistral"), echo,
			"<s>[INST] yes [/INST]« yes</s>»[INST] assistant [/INST]« assistant</s>»"},
		{"normaliser that prepends", "llama2", template("mistral"), echo,
			"<s> [INST] yes [/INST]« yes</s>» [INST] assistant [/INST]« assistant</s>»"},
		{"reasoning dropped from earlier turns", "bytes", template("reasoning"), thinking,
			"<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n«1<|im_end|>»\n" +
				"<|im_start|>user\nb<|im_end|>\n<|im_start|>assistant\n«<think>\ny\n</think>\n\n2<|im_end|>»\n"},
		{"no end token", "bytes", "{% for m in messages %}<|im_start|>{{ m.content }}\n{% endfor %}", echo,
			"<|im_start|>yes\n<|im_start|>«yes»\n<|im_start|>assistant\n<|im_start|>«assistant»\n«<|endoftext|>»"},
		{"ShareGPT", "bytes", "chatml", shareGPT,
			"<|im_start|>assistant\n«Hello<|im_end|>»\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n«Yes?<|im_end|>»\n"},
		{"Qwen's script", "qwen1", "qwen", shareGPT,
			"<|im_start|>system\nYou are a helpful assistant.«<|im_end|>\n<|im_start|>»user\nHi«<|im_end|>\n<|im_start|>»assistant\n«Yes?<|im_end|>\n»"},
		{"Qwen's script with a system turn", "bytes", "qwen", system,
			"<|im_start|>system\nBe terse.«<|im_end|>\n<|im_start|>»user\nHi«<|im_end|>\n<|im_start|>»assistant\n«No<|im_end|>\n»"},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := inline(t, "chat", c.rows)
			d.ChatTemplate = c.template
			tok := loadTokenizer(t, c.tokenizer)
			p, err := prepareWith(t, newJob(d), tok)
			if err != nil {
				t.Fatal(err)
			}
			equal(t, marked(tok, p.Train[0][0]), c.want)
		})
	}
}

func TestBadChats(t *testing.T) {
	const userTwice = `[{"messages": [{"role": "user", "content": "a"}, {"role": "user", "content": "b"}]}]`
	for _, c := range []struct{ template, rows, want string }{
		{testFile(t, "templates/mistral.jinja"), userTwice, "row 1: the chat template failed"},
		{testFile(t, "templates/mistral.jinja"), userTwice, "must take turns"},
		{"{% for m in messages %}", userTwice, "the chat template does not parse"},
		{"{{ messages | nonsense }}", userTwice, "nonsense"},
		{"{{ 'open }}", userTwice, "is not closed"},
		{"a\n\n{% nonsense %}", userTwice, "line 3"},
		{"llama3", userTwice, `chat_template "llama3" is not "tokenizer", "chatml", "qwen" or Jinja text`},
		{"", `[{"messages": []}]`, "messages has 0 turns"},
		{"", `[{"messages": ["hi"]}]`, `messages[0]: it is the text "hi", not an object`},
		{"", `[{"messages": [{"role": "user", "content": ["hi"]}]}]`, `messages[0]: content[0]: it is the text "hi", not an object`},
		{"", `[{"messages": [{"role": "assistant", "content": "", "tool_calls": [{}]}]}]`, `tool_calls[0]: the field "name" is missing`},
		{"", `[{"messages": [{"role": "bot", "content": "hi"}]}]`, `messages[0]: the role "bot" is not`},
		{"", `[{"text": "hi"}]`, `the field "messages" is missing; the fields are ["text"]`},
		{"qwen", `[{"conversations": [{"from": "tool", "value": "1"}]}]`, `not "tool"`},
	} {
		d := inline(t, "chat", c.rows)
		d.ChatTemplate = c.template
		_, err := prepare(t, newJob(d))
		wantError(t, err, c.want)
	}
	_, err := prepareWith(t, newJob(inline(t, "chat", userTwice)), loadTokenizer(t, "mistral"))
	wantError(t, err, "the tokenizer has no chat template")
}

func TestTurnsAreChosenByFlagsAndSetting(t *testing.T) {
	const (
		plain  = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<|im_end|>{% endfor %}"
		tagged = "{% for m in messages %}{% if m.role == 'user' %}u:{{ m.content }}<|im_end|>{% else %}" +
			"{% generation %}a:{{ m.content }}<|im_end|>{% endgeneration %}{% endif %}{% endfor %}"
	)
	for _, c := range []struct {
		template, flag, turns string
		onInputs              bool
		want                  string
	}{
		{plain, `"weight": 1`, "", false, "u:1|a:«2|»u:3|a:«4|»"},
		{plain, `"weight": 0`, "", false, "u:1|a:2|u:3|a:«4|»"},
		{plain, `"loss": false`, "", false, "u:1|a:2|u:3|a:«4|»"},
		{plain, `"train": false`, "", true, "u«:1|a:»2|«u:3|a:4|»"},
		{plain, `"train": null`, "last", false, "u:1|a:2|u:3|a:«4|»"},
		{plain, `"train": true`, "last", false, "u:1|a:«2|»u:3|a:«4|»"},
		{tagged, `"train": null`, "", false, "u:1|«a:2|»u:3|«a:4|»"},
		{tagged, `"loss_weight": 0.0`, "", false, "u:1|a:2|u:3|«a:4|»"},
		{tagged, `"train": null`, "last", false, "u:1|a:2|u:3|«a:4|»"},
	} {
		j := newJob(inline(t, "chat", `[{"messages": [{"role": "user", "content": "1"}, {"role": "assistant", "content": "2", `+c.flag+`},
			{"role": "user", "content": "3"}, {"role": "assistant", "content": "4"}]}]`))
		j.Dataset.ChatTemplate, j.Dataset.TrainOnTurns, j.TrainOnInputs = c.template, c.turns, c.onInputs
		p := mustPrepare(t, j)
		equal(t, markedRows(t, p.Train), []string{strings.ReplaceAll(c.want, "|", "<|im_end|>")})
		equal(t, p.Notes, nil)
	}
}

func TestTagsThatLeaveOutTheEndTokenAreFound(t *testing.T) {
	d := inline(t, "chat", "[{"+hello+"}]")
	d.ChatTemplate = "{% for m in messages %}{% if loop.last %}{% generation %}{{ m.content }}{% endgeneration %}{% else %}{{ m.content }}{% endif %}<|im_end|>{% endfor %}"
	equal(t, mustPrepare(t, newJob(d)).Summary.UnsupervisedEOSRows, 1)
}

func TestEveryShapeOfToolUseGivesTheSameTokens(t *testing.T) {
	const (
		tool = `{"name": "lamp", "about": 1.0}`
		call = `{"name": "lamp", "arguments": {"z": 1, "a": "é"}}`
		want = "<|im_start|>system\n<tools>\n" + `{"type": "function", "function": ` + tool + "}\n</tools><|im_end|>\n<|im_start|>system\nS<|im_end|>\n" +
			"<|im_start|>user\nLight.<|im_end|>\n<|im_start|>assistant\n«<tool_call>\n" + call + "\n</tool_call><|im_end|>»\n" +
			"<|im_start|>tool\nlit<|im_end|>\n<|im_start|>assistant\n«<think>\nGood.\n</think>\n\nDone.<|im_end|>»\n"
		callWithText = `{"name": "lamp", "arguments": "{\"z\":1,\"a\":\"é\"}"}`
	)
	for _, row := range []string{
		`{"tools": [{"type": "function", "function": ` + tool + `}], "messages": [{"role": "system", "content": "S"},
			{"role": "user", "content": [{"type": "text", "text": "Lig"}, {"type": "text", "value": "ht."}]},
			{"role": "assistant", "content": null, "tool_calls": [{"id": "1", "type": "function", "function": ` + callWithText + `}]},
			{"role": "tool", "tool_call_id": "1", "content": "lit"}, {"role": "assistant", "reasoning_content": "Good.", "content": "Done."}]}`,
		`{"functions": [` + tool + `], "system": "S", "messages": [{"role": "user", "content": "Light."}, {"role": "assistant", "function_call": ` + callWithText + `},
			{"role": "function", "content": "lit"}, {"role": "assistant", "thinking": "Good.", "content": "Done."}]}`,
		`{"tools": ` + strconv.Quote("["+tool+"]") + `, "system": "S", "conversations": [{"from": "human", "value": "Light."},
			{"from": "function_call", "value": ` + strconv.Quote(call) + `}, {"from": "observation", "value": "lit"}, {"from": "gpt", "reasoning": "Good.", "value": "Done."}]}`,
	} {
		d := fileDataset(t, "rows.json", row)
		d.Format = "chat"
		p := mustPrepare(t, newJob(d))
		equal(t, markedRows(t, p.Train), []string{want})
		equal(t, p.Notes, nil)
	}
}

func TestWhatATemplateLeavesOutIsRefusedOrTold(t *testing.T) {
	const template = "{% for m in messages if m.role in ['user', 'assistant'] %}{{ tone }}{{ m.content }}<|im_end|>{% endfor %}"
	read := func(columns, turn string, kwargs map[string]any) (*Plan, error) {
		d := inline(t, "chat", `[{`+columns+`"messages": [{"role": "user", "content": "a"}, {`+turn+`}]}]`)
		d.ChatTemplate, d.ChatTemplateKwargs = template, kwargs
		return prepare(t, newJob(d))
	}
	const answer = `"role": "assistant", "content": "b"`
	for want, c := range map[string][2]string{
		"leaves out the row's tools":        {`"tools": [{"name": "f"}],`, answer},
		"leaves out the tool_calls":         {"", answer + `, "tool_calls": [{"name": "f"}]`},
		"leaves out the reasoning_content":  {"", answer + `, "thinking": "hm"`},
		"leaves out the tool's result":      {"", `"role": "tool", "content": "lit"`},
		`"weight" is the number 0.5, not 0`: {"", answer + `, "weight": 0.5`},
		"train asks to train on a user":     {"", `"role": "user", "content": "b", "train": true`},
		"train_detail is not supported":     {"", answer + `, "train_detail": [{}]`},
		`"type" is the text "image_url"`:    {"", `"role": "user", "content": [{"type": "image_url"}]`},
	} {
		_, err := read(c[0], c[1], nil)
		wantError(t, err, want)
	}
	_, err := read("", answer, map[string]any{"tones": 1})
	wantError(t, err, `chat_template_kwargs sets "tones", which the chat template does not read`)

	for columns, want := range map[string]string{"": "1a<|im_end|>1b<|im_end|>", `"chat_template_kwargs": {"tone": "!"},`: "!a<|im_end|>!b<|im_end|>"} {
		p, err := read(columns+`"system": "S",`, answer+`, "name": "N"`, map[string]any{"tone": 1.0})
		if err != nil {
			t.Fatal(err)
		}
		equal(t, texts(t, p.Train), []string{want})
		equal(t, p.Notes, []string{
			"dataset: the chat template leaves out the text of some system turns", `dataset: the chat template does not read the turns' key "name"`,
		})
	}
}
