package tokenizer

import (
	"encoding/json"
	"fmt"
	"strings"
)

// definition is tokenizer.json. Its truncation and padding are not read: a run's settings decide those.
type definition struct {
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *component   `json:"normalizer"`
	PreTokenizer  *component   `json:"pre_tokenizer"`
	PostProcessor *component   `json:"post_processor"`
	Model         struct {
		Type                    string          `json:"type"`
		Vocab                   json.RawMessage `json:"vocab"` // its shape depends on Type
		Merges                  []mergeRule     `json:"merges"`
		Dropout                 float64         `json:"dropout"`
		UnkToken                string          `json:"unk_token"`
		FuseUnk                 bool            `json:"fuse_unk"`
		ByteFallback            bool            `json:"byte_fallback"`
		IgnoreMerges            bool            `json:"ignore_merges"`
		ContinuingSubwordPrefix string          `json:"continuing_subword_prefix"`
		EndOfWordSuffix         string          `json:"end_of_word_suffix"`
	} `json:"model"`
}

// component is a normaliser, pre-tokenizer or post-processor. Type says which fields it uses.
type component struct {
	Type string `json:"type"`

	Normalizers   []*component `json:"normalizers"`
	PreTokenizers []*component `json:"pretokenizers"`
	Processors    []*component `json:"processors"`

	Pattern struct {
		String *string
		Regex  *string
	} `json:"pattern"`
	Content          string `json:"content"`
	Prepend          string `json:"prepend"`
	Behavior         string `json:"behavior"`
	Invert           bool   `json:"invert"`
	IndividualDigits bool   `json:"individual_digits"`
	AddPrefixSpace   *bool  `json:"add_prefix_space"`
	UseRegex         *bool  `json:"use_regex"`
	Replacement      string `json:"replacement"`
	PrependScheme    string `json:"prepend_scheme"`
	Split            *bool  `json:"split"`

	Single []struct {
		SpecialToken *struct{ ID string }
	} `json:"single"`
	SpecialTokens map[string]struct{ IDs []int32 } `json:"special_tokens"`
}

// steps flattens nested Sequences.
func (c *component) steps() []*component {
	if c == nil {
		return nil
	}
	if c.Type != "Sequence" {
		return []*component{c}
	}
	var steps []*component
	for _, children := range [][]*component{c.Normalizers, c.PreTokenizers, c.Processors} {
		for _, child := range children {
			steps = append(steps, child.steps()...)
		}
	}
	return steps
}

// mergeRule is a pair of tokens, written ["a", "b"] or, in older files, "a b".
type mergeRule [2]string

func (m *mergeRule) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, (*[2]string)(m))
	}
	var line string
	err := json.Unmarshal(data, &line)
	m[0], m[1], _ = strings.Cut(line, " ")
	return err
}

// unlessFalse reads an option that defaults to true.
func unlessFalse(option *bool) bool { return option == nil || *option }

func unsupported(what, name string) error {
	return fmt.Errorf("the %s %q is not supported", what, name)
}
