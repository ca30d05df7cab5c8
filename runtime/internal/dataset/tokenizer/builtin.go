package tokenizer

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The tokens of ChatML.
const (
	TurnStart = "<|im_start|>"
	TurnEnd   = "<|im_end|>"
	endOfText = "<|endoftext|>"
)

// ChatML is the Jinja template of that format, with no default system turn. Tools and reasoning get Hermes's tags.
const ChatML = `{% if tools %}{{ '<|im_start|>system\n<tools>\n' + tools | map('tojson') | join('\n') + '\n</tools><|im_end|>\n' }}{% endif %}` +
	`{% for message in messages %}{{ '<|im_start|>' + message['role'] + '\n' }}` +
	`{% if message['reasoning_content'] %}{{ '<think>\n' + message['reasoning_content'] + '\n</think>\n\n' }}{% endif %}` +
	`{{ '' + message['content'] }}` +
	`{% for call in message['tool_calls'] or [] %}{% set call = call['function'] or call %}` +
	`{{ '\n' if message['content'] or not loop.first }}` +
	`{{ '<tool_call>\n' + {'name': call['name'], 'arguments': call['arguments'] or {} } | tojson + '\n</tool_call>' }}{% endfor %}` +
	`{{ '<|im_end|>\n' }}{% endfor %}` +
	`{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}`

// Qwen 1 keeps these in its Python code, not in its vocabulary file.
const (
	qwenPattern     = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	qwenExtraTokens = 205
)

type object = map[string]any

var byteLevelStep = object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false}

// bytesFiles defines the "bytes" tokenizer, in which each byte's id is its value.
func bytesFiles() (files, error) {
	tokens := make([]string, 256)
	for b := range tokens {
		tokens[b] = string([]byte{byte(b)})
	}
	return chatMLFiles(tokens, nil, object{"pre_tokenizer": byteLevelStep})
}

// qwenFiles translates qwen.tiktoken, each of whose lines holds a token in base64 and its rank.
func qwenFiles(vocabulary []byte) (files, error) {
	var tokens []string
	for i, line := range strings.Split(strings.TrimSpace(string(vocabulary)), "\n") {
		encoded, rank, _ := strings.Cut(strings.TrimSpace(line), " ")
		token, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || rank != strconv.Itoa(i) {
			return nil, fmt.Errorf("%s, line %d: expected a token in base64 and the rank %d", tiktokenFile, i+1, i)
		}
		tokens = append(tokens, string(token))
	}
	extra := make([]string, qwenExtraTokens)
	for i := range extra {
		extra[i] = fmt.Sprintf("<|extra_%d|>", i)
	}
	words := object{"type": "Split", "pattern": object{"Regex": qwenPattern}, "behavior": "Isolated", "invert": false}
	return chatMLFiles(tokens, extra, object{
		"normalizer":    object{"type": "NFC"},
		"pre_tokenizer": object{"type": "Sequence", "pretokenizers": []object{words, byteLevelStep}},
	})
}

// chatMLFiles completes def into a byte-level tokenizer of ranked tokens, which ChatML's
// special tokens and then the extra ones follow.
func chatMLFiles(tokens, extra []string, def object) (files, error) {
	var added []addedToken
	for i, content := range slices.Concat([]string{endOfText, TurnStart, TurnEnd}, extra) {
		added = append(added, addedToken{ID: int32(len(tokens) + i), Content: content, Special: true})
	}
	def["version"], def["added_tokens"], def["model"], def["decoder"] = "1.0", added, rankedModel(tokens), byteLevelStep
	definition, err := json.Marshal(def)
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(object{eosToken: endOfText, padToken: endOfText, "chat_template": ChatML})
	return files{definitionFile: definition, configFile: config}, err
}

// rankedModel spells out tiktoken's rule, that any two tokens merge if they join into a third, at the third's rank.
func rankedModel(tokens []string) object {
	vocab := make(map[string]int, len(tokens))
	for rank, token := range tokens {
		vocab[toByteChars(token)] = rank
	}
	merges := [][2]string{}
	for _, token := range tokens {
		chars := toByteChars(token)
		for cut := range chars {
			_, hasLeft := vocab[chars[:cut]]
			if _, hasRight := vocab[chars[cut:]]; hasLeft && hasRight {
				merges = append(merges, [2]string{chars[:cut], chars[cut:]})
			}
		}
	}
	return object{"type": "BPE", "vocab": vocab, "merges": merges, "ignore_merges": true}
}
