package tokenizer

import (
	"strings"

	"golang.org/x/text/unicode/norm"
)

var unicodeForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

func compileNormalizer(c *component) (func(string) string, error) {
	var steps []func(string) string
	for _, step := range c.steps() {
		normalize, err := normalizerStep(step)
		if err != nil {
			return nil, err
		}
		steps = append(steps, normalize)
	}
	return func(text string) string {
		for _, normalize := range steps {
			if text != "" {
				text = normalize(text)
			}
		}
		return text
	}, nil
}

func normalizerStep(c *component) (func(string) string, error) {
	if form, ok := unicodeForms[c.Type]; ok {
		return form.String, nil
	}
	switch c.Type {
	case "Prepend":
		return func(text string) string { return c.Prepend + text }, nil
	case "Replace":
		if c.Pattern.String == nil {
			return nil, unsupported("normalizer", "Replace with a Regex pattern")
		}
		return func(text string) string { return strings.ReplaceAll(text, *c.Pattern.String, c.Content) }, nil
	}
	return nil, unsupported("normalizer", c.Type)
}
