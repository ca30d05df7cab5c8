package tokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

const (
	bosToken = "bos_token"
	eosToken = "eos_token"
	padToken = "pad_token"
)

var specialTokenNames = []string{bosToken, eosToken, padToken, "unk_token"}

// settings are what the files around tokenizer.json say.
type settings struct {
	files        files
	special      map[string]string // by the names in specialTokenNames
	chatTemplate string
}

type jsonFields map[string]json.RawMessage

func readSettings(f files, ids map[string]int32) (settings, error) {
	var config, tokenMap, model jsonFields
	if err := cmp.Or(f.decode(configFile, &config), f.decode(tokenMapFile, &tokenMap), f.decode(modelFile, &model)); err != nil {
		return settings{}, err
	}
	s := settings{files: f, special: map[string]string{}}
	s.chatTemplate = cmp.Or(string(f[templateFile]), defaultTemplate(config["chat_template"]))
	// transformers reads the older special_tokens_map.json only beside an older config, and then prefers it.
	first, second := config, tokenMap
	if config["added_tokens_decoder"] == nil {
		first, second = tokenMap, config
	}
	for _, name := range specialTokenNames {
		token := cmp.Or(tokenContent(first[name]), tokenContent(second[name]), tokenWithID(model[name+"_id"], ids))
		if _, known := ids[token]; known {
			s.special[name] = token
		} else if token != "" && name == eosToken {
			return s, fmt.Errorf("the eos_token %q is not in the vocabulary", token)
		}
	}
	return s, nil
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

// defaultTemplate reads a chat template written as a string or as a list of named ones.
func defaultTemplate(value json.RawMessage) string {
	var named []struct{ Name, Template string }
	if json.Unmarshal(value, &named) != nil {
		return tokenContent(value)
	}
	for _, t := range named {
		if t.Name == "default" {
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
