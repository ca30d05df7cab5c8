package tokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	bosToken = "bos_token"
	eosToken = "eos_token"
	padToken = "pad_token"
)

var specialTokenNames = []string{bosToken, eosToken, padToken, "unk_token", "sep_token", "cls_token", "mask_token"}

// settings are what the files around tokenizer.json say.
type settings struct {
	files        files
	special      map[string]string // by names such as "eos_token"
	chatTemplate string
	toolTemplate string // for conversations with tools, if it is another
}

type jsonFields map[string]json.RawMessage

func readSettings(f files, ids map[string]int32) (settings, error) {
	var config, tokenMap, model jsonFields
	if err := cmp.Or(f.decode(configFile, &config), f.decode(tokenMapFile, &tokenMap), f.decode(modelFile, &model)); err != nil {
		return settings{}, err
	}
	s := settings{files: f, special: map[string]string{}}
	s.chatTemplate = cmp.Or(string(f[templateFile]), namedTemplate(config["chat_template"], "default"), tokenContent(config["chat_template"]))
	s.toolTemplate = string(f[toolTemplateFile])
	if f[templateFile] == nil {
		s.toolTemplate = namedTemplate(config["chat_template"], "tool_use")
	}
	// transformers reads the older special_tokens_map.json only beside an older config, and then prefers it.
	first, second := config, tokenMap
	if config["added_tokens_decoder"] == nil {
		first, second = tokenMap, config
	}
	var extra jsonFields
	_ = json.Unmarshal(config["extra_special_tokens"], &extra) // as a list, they have no names
	for _, name := range slices.Concat(specialTokenNames, tokenKeys(config), slices.Collect(maps.Keys(extra))) {
		token := cmp.Or(tokenContent(first[name]), tokenContent(second[name]), tokenContent(extra[name]))
		// Qwen's tokenizer says that it has no BOS, though its model's config gives one an id.
		if denied := name == bosToken && string(config[name]) == "null"; token == "" && !denied {
			token = tokenWithID(model[name+"_id"], ids)
		}
		if _, known := ids[token]; known {
			s.special[name] = token
		} else if token != "" && name == eosToken {
			return s, fmt.Errorf("the eos_token %q is not in the vocabulary", token)
		}
	}
	return s, nil
}

// tokenKeys are those that may name a model's own special tokens, such as image_token.
func tokenKeys(config jsonFields) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(config)), func(key string) bool { return !strings.HasSuffix(key, "_token") })
}

// tokenContent reads a token written as a string or as {"content": ...}.
func tokenContent(value json.RawMessage) string {
	var token addedToken
	if json.Unmarshal(value, &token.Content) != nil && json.Unmarshal(value, &token) != nil {
		return ""
	}
	return token.Content
}

// tokenWithID reads an id of config.json, or the first of a list.
func tokenWithID(value json.RawMessage, ids map[string]int32) string {
	wanted := []int32{-1}
	if json.Unmarshal(value, &wanted[0]) != nil && (json.Unmarshal(value, &wanted) != nil || len(wanted) == 0) {
		return ""
	}
	for token, id := range ids {
		if id == wanted[0] {
			return token
		}
	}
	return ""
}

// namedTemplate picks from a list of named chat templates.
func namedTemplate(value json.RawMessage, name string) string {
	var named []struct{ Name, Template string }
	if json.Unmarshal(value, &named) != nil {
		return ""
	}
	for _, t := range named {
		if t.Name == name {
			return t.Template
		}
	}
	return ""
}

// withConfiguredTokens adds the tokens that only tokenizer_config.json lists, as transformers does.
func withConfiguredTokens(tokens []addedToken, f files) ([]addedToken, error) {
	var config struct {
		Tokens map[int32]addedToken `json:"added_tokens_decoder"`
	}
	if err := f.decode(configFile, &config); err != nil {
		return nil, err
	}
	for _, token := range tokens {
		delete(config.Tokens, token.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(config.Tokens)) {
		token := config.Tokens[id]
		token.ID = id
		tokens = append(tokens, token)
	}
	return tokens, nil
}
