package jinja

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

type reference struct {
	Template, Text string
	Fails          bool
}

// references reads what scripts/record_datasets.py recorded of transformers.
func references(t testing.TB) (all []reference) {
	for _, name := range []string{"snippets", "whitespace"} {
		var cases []reference
		content, err := os.ReadFile("testdata/" + name + ".json")
		if err != nil || json.Unmarshal(content, &cases) != nil || len(cases) == 0 {
			t.Fatalf("no references in %s: %v", name, err)
		}
		all = append(all, cases...)
	}
	return all
}

func render(source string) (Output, error) {
	template, err := Compile(source)
	if err != nil {
		return Output{}, err
	}
	template.now = time.Date(2031, 5, 4, 15, 6, 7, 0, time.UTC)
	return template.Render(nil)
}

func TestTextEqualsPythons(t *testing.T) {
	for _, c := range references(t) {
		if got, err := render(c.Template); got.Text != c.Text || (err != nil) != c.Fails {
			t.Errorf("%q:\n got %q, %v\nwant %q, failure %v", c.Template, got.Text, err, c.Text, c.Fails)
		}
	}
}

func TestGenerationAndClock(t *testing.T) {
	got, err := render(`é{% generation %}{{ strftime_now('%d %b %Y, %B %-d %H:%M') }}{% endgeneration %}.`)
	if err != nil || got.Text != "é04 May 2031, May 4 15:06." || !got.ReadClock || !slices.Equal(got.Generated, []Span{{2, 26}}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestWhatPythonWouldRenderOtherwiseOrForeverIsRefused(t *testing.T) {
	const grow = `{% set ns = namespace(x='a') %}{% for i in range(999) %}{% set ns.x = `
	for source, want := range map[string]string{
		"a\n\n{% include 'b' %}":  `line 3: the tag "include" is not supported`,
		"\n{{ 1.5 | round }}":     `line 2: the filter "round" is not supported`,
		"{{ 'a'.zfill(3) }}":      "zfill is not supported",
		"{{ '{:>3}'.format(1) }}": "is not supported",
		"{{ 2 ** 70 }}":           "beyond 2^53",
		"{{ {}.items }}":          "cannot print a function",
		"{% set x %}{% generation %}{% endgeneration %}{% endset %}":                        "a generation block inside",
		"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}":                                   "nests over 200 levels",
		"{{ " + strings.Repeat("(", 10_000) + " }}":                                         "nests over 200 levels",
		grow + "[ns.x] %}{% endfor %}{{ ns.x }}":                                            "nests over 200 levels",
		"{{ 'ab' * 100000000 }}":                                                            "over 128 MiB",
		"{% set r = range(9999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}": "takes over",
		strings.Repeat("a", maxSourceBytes+1):                                               "larger than 1 MiB",
	} {
		if _, err := render(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", source, err, want)
		}
	}
}

func FuzzTemplate(f *testing.F) {
	for _, c := range references(f) {
		f.Add(c.Template)
	}
	f.Fuzz(func(t *testing.T, source string) {
		out, _ := render(source)
		for _, span := range out.Generated {
			if span.Start > span.End || span.End > len(out.Text) {
				t.Errorf("%v lies outside %q", span, out.Text)
			}
		}
	})
}
